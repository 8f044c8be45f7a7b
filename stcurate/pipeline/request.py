"""What a build has been asked to make."""

from dataclasses import dataclass
from pathlib import Path

from stcurate import hashing
from stcurate.recipe import Recipe
from stcurate.store import saved_work
from stcurate.store.edits import EditsFile


@dataclass(frozen=True)
class Request:
    recipe: Recipe  # with the options that change it
    edits_file: EditsFile | None
    raw: Path
    only: list[str]
    available: bool
    started_ns: int

    def digest(self) -> str:
        """Return a digest of all that shapes the build, apart from its input data."""
        options = ascii((self.recipe, Path.cwd(), self.raw.resolve(), self.only, self.available))
        edits = self.edits_file.edits if self.edits_file else None
        return hashing.digest(saved_work.package_digest(), options, edits)
