import pytest
from support import one_thread  # noqa: F401
from training.lmdbs import read, texts, write

pytest.importorskip("torch")


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """Every split, with two training sets of different sizes."""
    root = tmp_path_factory.mktemp("STR")
    sizes = {"train/my-data": 48, "train/ST": 12, "val/my-data": 10, "test/words": 12}
    for seed, (name, count) in enumerate(sizes.items()):
        write(root / name, texts(count, seed))
    write(root / "unlabeled" / "photos", texts(30, 9), labelled=False)
    return root


@pytest.fixture(scope="session")
def few_words(tmp_path_factory):
    """A set to learn by heart: its validation set is its training set."""
    root = tmp_path_factory.mktemp("few")
    labels = ["bar", "BUS", "Cafe", "DELI", "exit", "gate", "INN", "2048", "Park", "taxi", "zoo", "Shop"]
    write(root / "val" / "words", *read(write(root / "train" / "words", labels)))
    return root
