"""What several test modules share. LMDBs are read with plain `lmdb` and Pillow, as a trainer reads them."""

import io

import lmdb
import numpy as np
import pandas as pd
import pytest
from PIL import Image


def read_lmdb(folder):
    """Each sample's image bytes and label."""
    with lmdb.open(str(folder), readonly=True, lock=False) as env, env.begin() as txn:
        indices = range(1, int(txn.get(b"num-samples")) + 1)
        pairs = [(txn.get(b"image-%09d" % i), txn.get(b"label-%09d" % i)) for i in indices]
    return [(image, None if label is None else label.decode()) for image, label in pairs]


def read_sets(out):
    """The samples of every LMDB in a build, by `split/set`."""
    folders = sorted(file.parent for file in out.glob("lmdb/*/*/data.mdb"))
    return {f"{folder.parent.name}/{folder.name}": read_lmdb(folder) for folder in folders}


def read_manifest(out):
    return pd.read_parquet(out / "manifest.parquet")


def opened(data):
    return Image.open(io.BytesIO(data))


def difference(first, second):
    """The mean difference in grey levels between two images, at the size of the first."""
    pair = [np.asarray(image.convert("L").resize(first.size), float) for image in (first, second)]
    return abs(pair[0] - pair[1]).mean()


@pytest.fixture(autouse=True)
def one_thread():
    """For a folder of torch tests, whose conftest imports it. Threads that spin would slow other tests."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
