"""PARSeq, whose settings are Hydra's overrides."""

import math
import re
import string

from stcurate import scoring
from stcurate.exporting import trainers
from stcurate.exporting.job import Job
from stcurate.exporting.trainers import PARSEQ_TESTS, SYNTHETIC, location

_OPENED = ("IIIT5k", "SVT", "IC13_857", "IC13_1015", "IC15_1811", "IC15_2077", "SVTP", "CUTE80")
_ITS_CHARACTERS = string.digits + string.ascii_letters + string.punctuation
_BATCH = 384
_VALIDATION_INTERVAL = 1000  # batches; Lightning refuses to start if an epoch has fewer
_MOST_DEVICES = 8  # train.py divides the interval by their number, and the result must not be 0


def parseq_path(split: str, name: str) -> str:
    if split == "train":
        return f"train/synth/{SYNTHETIC[name]}/train" if name in SYNTHETIC else f"train/real/{name}/train"
    return f"{split}/{PARSEQ_TESTS.get(name, name)}"


def write_parseq(job: Job) -> None:
    job.write_lmdbs()
    kinds = {member.set.path.split("/")[1] for member in job.of("train")}
    settings = [
        f"data.root_dir={_quoted(location(job))}",
        f"data.train_dir={kinds.pop() if len(kinds) == 1 else '.'}",
    ]
    batches = math.ceil(job.count("train") / _BATCH)
    if batches < 2 * _VALIDATION_INTERVAL:  # with room for the labels that it may drop
        interval = min(max(batches, _MOST_DEVICES), _VALIDATION_INTERVAL)
        settings += [f"trainer.val_check_interval={interval}", "++trainer.check_val_every_n_epoch=null"]
    widened = _label_settings(job)
    trainers.write_command(job, ["python", "train.py", *settings, *widened])
    if widened:
        job.result.notes.append(
            "PARSeq would drop some of these labels, so the model.* settings widen what it takes. "
            "Leave them out for the paper's setting, or to start from its weights."
        )
    if re.search(r"\[.+\]", location(job)):
        job.result.notes.append(
            "PARSeq finds no data below a path with square brackets. Choose another --out."
        )
    trainers.note_tests(job, "test.py", _OPENED)


def _label_settings(job: Job) -> list[str]:
    """Return the settings under which PARSeq drops no label; none if it drops none anyway."""
    settings, characters = [], _ITS_CHARACTERS
    all_fit = all(scoring.is_scored(label, "parseq-94") for label in job.labels())
    if not all_fit or trainers.needs_own_characters(job):
        characters += "".join(character for character in job.characters if character not in characters)
        settings = [
            f"model.max_label_length={max(job.longest_label, trainers.DEFAULT_MAX_LENGTH)}",
            f"model.charset_train={_quoted(characters)}",
            "data.normalize_unicode=false",
            "data.remove_whitespace=false",
        ]
    if settings or not all(scoring.is_scored(label, "parseq-36") for label in job.labels("val")):
        settings.append(f"model.charset_test={_quoted(characters)}")
    return settings


def _quoted(text: str) -> str:
    """Quote text for Hydra, which otherwise refuses `é`, `(` and `,`, and expands `${…}`."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    text = re.sub(r"(\\*)'", r"\1\1\\'", text)
    return "'" + re.sub(r"\\+$", r"\g<0>\g<0>", text) + "'"
