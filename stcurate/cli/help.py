"""Each command's `--help`: plain names for its arguments, and examples at the end."""

from typing import Any

from typer.core import TyperArgument, TyperCommand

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
    "view": (
        "stcurate view data/builds/mine --search sale",
        "stcurate view data/builds/mine --queue leaks --edits edits.tsv",
    ),
    "export": (
        "stcurate export data/builds/mine --layout parseq --out parseq-data",
        "stcurate export data/runs/mine-finetune --layout onnx --out my-model",
    ),
    "import-edits": ("stcurate import-edits project.json --edits edits.tsv",),
    "train-check": ("stcurate train-check data/builds/mine",),
    "train": (
        "stcurate train data/builds/mine --preset finetune --minutes 2",
        "stcurate train data/builds/real-l --preset trba-aug --set steps=20000",
    ),
    "predict": (
        "stcurate predict pretrained crop.jpg crops/",
        "stcurate predict data/runs/mine data/builds/mine --where \"split == 'val'\" --out read.jsonl",
    ),
    "eval": ("stcurate eval data/runs/real-l-trba-aug", "stcurate eval theirs.tsv data/builds/real-l"),
    "compare": ("stcurate compare pretrained data/runs/mine-finetune data/builds/mine",),
}


class PlainHelp(TyperCommand):
    """Typer would show Python's types beside the arguments, as in `<list[str]>`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return ["[OPTIONS]", *(f"{a.metavar}" if a.required else f"[{a.metavar}]" for a in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], []
        for param in self.get_params(ctx):
            if isinstance(param, TyperArgument):
                arguments.append((param.metavar, param.help or ""))
            elif record := param.get_help_record(ctx):
                options.append(record)
        for title, records in (("Arguments", arguments), ("Options", options)):
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            for line in EXAMPLES[str(self.name)]:
                formatter.write(f"  {line}\n")
