"""MATLAB files."""

from pathlib import Path
from typing import Any

from stcurate.errors import AnnotationError


def read_mat(file: Path, *variables: str) -> list[Any]:
    from scipy.io import loadmat

    with file.open("rb") as stream:
        try:
            content = loadmat(stream, variable_names=variables)
            return [content[variable] for variable in variables]
        except Exception as error:  # SciPy lets a dozen kinds through on a damaged file
            raise AnnotationError(
                f"{file}: not a MATLAB file with {', '.join(variables)} ({error!r}). Download it again."
            ) from None
