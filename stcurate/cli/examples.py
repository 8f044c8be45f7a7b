"""The examples that end each command's `--help`."""

EXAMPLES = {
    "build": (
        "stcurate build --from labels.tsv --against test.tsv",
        "stcurate build --recipe real-l --available --set rules.max_length=30",
    ),
    "stats": ("stcurate stats data/builds/mine",),
    "demo": ("stcurate demo --out data/demo",),
    "sources": ("stcurate sources", "stcurate sources svt"),
    "recipes": ("stcurate recipes",),
    "fetch": ("stcurate fetch svt iiit5k", "stcurate fetch --recipe real-l"),
    "check": ("stcurate check data/builds/mine", "stcurate check downloaded/ --against test.tsv"),
    "lock": ("stcurate lock data/builds/mine --out mine.lock.json",),
    "diff": ("stcurate diff data/builds/old data/builds/new",),
    "view": ("stcurate view data/builds/mine --reason leak",),
    "export": ("stcurate export data/builds/mine --layout parseq --out parseq-data",),
    "train-check": ("stcurate train-check data/builds/mine",),
    "train": ("stcurate train data/builds/real-l --preset trba-aug --set steps=20000",),
    "eval": ("stcurate eval data/runs/real-l-trba-aug",),
}


def examples_of(command: str) -> str:
    """The closing paragraph of a command's help. `\\b` keeps its lines from being rewrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in EXAMPLES[command])
