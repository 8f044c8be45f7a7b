"""The records of anyone's LMDB."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import lmdb

from stcurate.formats.records import Record
from stcurate.store.lmdbs import Reader, image_key, label_key


def read_lmdb(path: Path, *, labeled: bool) -> Iterator[Record]:
    """Yield every record that `num-samples` promises, and any that follow them or are numbered from 0."""
    reader = Reader(path)
    try:
        with reader:
            get, exists, promised = reader.txn.get, reader.txn.cursor().set_key, len(reader)
            first = 0 if exists(image_key(0)) else 1
            for index in count(first):
                if index >= first + promised and not exists(image_key(index)):
                    return
                image = image_key(index).decode()
                label = get(label_key(index)) if labeled else None
                if label is not None:
                    yield Record(image, label.decode())
                elif labeled:
                    yield Record(image, "", reason="bad_annotation")
                else:
                    yield Record(image, None)
    except UnicodeDecodeError:
        raise reader.damaged(f"label {index} is not UTF-8") from None
    except lmdb.Error as error:
        raise reader.damaged(error) from None
