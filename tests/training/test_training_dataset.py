import multiprocessing
import shutil

import numpy as np
import pytest
from torch.utils.data import DataLoader
from training.lmdbs import read, texts, write

import stcurate
from stcurate import images


def test_it_yields_every_sample_of_a_split(tree):
    dataset = stcurate.CropDataset(tree)
    labels = read(tree / "train" / "ST")[0] + read(tree / "train" / "my-data")[0]
    assert [label for _, label in dataset] == labels
    assert np.array_equal(dataset[-1][0], images.decode(read(tree / "train" / "my-data")[1][-1]).pixels)
    assert len(stcurate.CropDataset(tree, sets=["my-data"])) == 48
    assert len(stcurate.CropDataset(tree / "test" / "words")) == 12
    assert stcurate.CropDataset(tree, "unlabeled")[0][1] == ""
    with pytest.raises(stcurate.StcurateError, match=r"No val set named st\. Found: "):
        stcurate.CropDataset(tree, "val", sets="ST")


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_read_after_the_parent_has(tree, method):
    dataset = stcurate.CropDataset(tree, "test", transform=np.array)
    expected = [(int(pixels.sum()), label) for pixels, label in dataset]
    loader = DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context=method)
    assert [(int(pixels.sum()), label) for pixels, label in loader] == expected


def test_two_datasets_share_one_lmdb_through_a_link(tmp_path):
    write(tmp_path / "words", texts(3))
    (tmp_path / "link").symlink_to(tmp_path / "words")
    one, other = stcurate.CropDataset(tmp_path / "words"), stcurate.CropDataset(tmp_path / "link")
    assert [one[0][1], other[1][1], one[2][1]] == texts(3)


@pytest.mark.parametrize("files", [["data.mdb"], ["data.mdb", "lock.mdb"]])
def test_a_read_only_folder_is_read_and_left_as_it_is(tree, tmp_path, files):
    folder = shutil.copytree(tree / "test" / "words", tmp_path / "words")
    for name in files:
        (folder / name).touch()
        (folder / name).chmod(0o444)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    folder.chmod(0o555)
    assert len(list(stcurate.CropDataset(folder))) == 12
    folder.chmod(0o755)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
