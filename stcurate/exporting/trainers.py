"""What the layouts for trainers share: the names that their code asks for, and the script that starts one."""

import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from stcurate.exporting.job import Job
from stcurate.scoring import is_blind
from stcurate.store.splits import path_text

SYNTHETIC = {"mjsynth": "MJ", "synthtext": "ST"}
BAEK_TESTS = {
    "iiit5k-3000": "IIIT5k_3000",
    "svt-647": "SVT",
    "ic03-860": "IC03_860",
    "ic03-867": "IC03_867",
    "ic13-857": "IC13_857",
    "ic13-1015": "IC13_1015",
    "ic15-1811": "IC15_1811",
    "ic15-2077": "IC15_2077",
    "svtp-645": "SVTP",
    "cute80-288": "CUTE80",
}
PARSEQ_TESTS = BAEK_TESTS | {"iiit5k-3000": "IIIT5k"}
DEFAULT_MAX_LENGTH = 25  # most trainers silently drop longer labels
_SCRIPT = "train.sh"
_LONGEST_PRINTED = 1000  # characters of a command; for a longer one the script is named instead


def location(job: Job, path: str = "") -> str:
    """Return the absolute path that a file of the export will have."""
    return path_text(job.out / path)


def needs_own_characters(job: Job) -> bool:
    """Tell whether a trainer's ASCII alphabet would lose much of these labels."""
    return not job.characters.isascii() and is_blind(list(job.labels()))


def as_character_class(characters: str) -> str:
    """Order an alphabet for trainers that put it, unescaped, between the brackets of a pattern."""
    plain = "".join(character for character in characters if character not in "]\\-")
    first = "]" if "]" in characters else ""
    last = "".join(spelling for spelling in ("\\\\", "-") if spelling[0] in characters)
    return first + plain + last


def write_command(job: Job, words: Sequence[str], *, before: str = "") -> None:
    """Write the command that starts training as a script, and report it. `before` is shell code."""
    command = before + " ".join(map(_shell_word, words))
    job.file(_SCRIPT).write_bytes(
        f'#!/bin/sh\n# Run this in the trainer\'s folder.\n{command} "$@"\n'.encode()
    )
    if len(command) > _LONGEST_PRINTED or not command.isprintable():
        command = shlex.join(["sh", location(job, _SCRIPT)])
    job.result.usage.append(command)
    job.result.notes.append(f"Run that in the trainer's folder. It is also saved as {_SCRIPT}.")
    note_lacking_splits(job)


def _shell_word(word: str) -> str:
    """Quote a word for the shell. One that holds single quotes is easier to read between double ones."""
    return f'"{word}"' if "'" in word and set(word).isdisjoint('"$`\\!') else shlex.quote(word)


def note_lacking_splits(job: Job) -> None:
    for split, name in (("train", "training"), ("val", "validation")):
        if not job.count(split):
            job.result.notes.append(f"The trainer needs a {name} set, and this export has none.")


def note_tests(job: Job, script: str, opened: Sequence[str], optional: Sequence[str] = ()) -> None:
    """Compare the test sets of the export with those that the trainer's `script` opens by name."""
    present = [PurePosixPath(member.set.path).name for member in job.of("test")]
    result = job.result
    result.missing_tests = [name for name in opened if name not in present]
    result.unread_tests = [name for name in present if name not in (*opened, *optional)]
    if result.missing_tests:
        result.notes.append(
            f"{script} stops at test sets that this export lacks: {', '.join(result.missing_tests)}."
        )
    if result.unread_tests:
        result.notes.append(f"{script} does not open these test sets: {', '.join(result.unread_tests)}.")
