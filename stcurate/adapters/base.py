"""What an adapter is, and how one is found.

An adapter is the module `stcurate.adapters.<source>`, with `read(folder, part) -> Annotations`. It finds
its label files at once, raising `Absent` if they are not there, and parses them only when iterated. It
never filters and never opens an image.
"""

from importlib import import_module
from types import ModuleType

from stcurate.errors import Absent
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

__all__ = ["Absent", "Annotations", "Record", "adapter_of", "read_part"]


def adapter_of(source: str) -> ModuleType:
    return import_module(f"stcurate.adapters.{source}")


def read_part(folder: Folder, source: str, part: str) -> Annotations:
    annotations: Annotations = adapter_of(source).read(folder, part)
    return annotations
