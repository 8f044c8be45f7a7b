"""Small datasets for the tests of `check`, `lock`, `diff`, the report and the viewer."""

import io
from random import Random

import lmdb

from stcurate.drawn.lettering import WORDS, draw_scene, draw_word

HOSTILE = [
    "<script>document.title='run'</script>",
    "=1+1",
    '"><img src=x onerror=alert(1)>',
    "<b>leak</b>",
    "{{ 7*7 }}",
    "a|b ``` @team",
    "<script>document.title='this one is over the limit'</script>",
]


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def word(text, seed=0):
    return draw_word(text, Random(f"{seed} {text}"))


def samples(texts, seed=0):
    return [(encoded(word(text, seed)), text) for text in texts]


def write_lmdb(folder, pairs, **changes):
    """As other tools write one. `changes` sets keys, or with None removes them; `_` stands for `-`."""
    records = {"num-samples": b"%d" % len(pairs)}
    for index, (image, label) in enumerate(pairs, 1):
        records |= {f"image-{index:09d}": image, f"label-{index:09d}": label and label.encode()}
    folder.mkdir(parents=True)
    with lmdb.open(str(folder), map_size=1 << 26):
        pass
    edit_lmdb(folder, **records | changes)
    return folder


def edit_lmdb(folder, **changes):
    with lmdb.open(str(folder), map_size=1 << 26, lock=False) as env, env.begin(write=True) as txn:
        for name, value in changes.items():
            key = name.replace("_", "-").encode()
            txn.delete(key) if value is None else txn.put(key, value or b"")


def own_data(folder, labels=WORDS[:12]):
    """A list of pre-cut crops, and two photos with ICDAR ground truth. Returns the two inputs."""
    for name in ("signs", "scenes"):
        (folder / name).mkdir(parents=True)
    for number, label in enumerate(labels):
        word(label[:14]).save(folder / f"signs/{number}.png")
    lines = (f"signs/{number}.png\t{label}\n" for number, label in enumerate(labels))
    (folder / "signs.txt").write_text("".join(lines), encoding="utf-8")
    for number, texts in enumerate((["OPEN", "Museum", "###"], ["EXIT", "Harbour"])):
        photo, words = draw_scene(texts, Random(number))
        photo.save(folder / f"scenes/img_{number}.jpg", quality=92)
        lines = (",".join(map(str, [*found.quad, found.text])) + "\n" for found in words)
        (folder / f"scenes/gt_img_{number}.txt").write_text("".join(lines))
    return [folder / "signs.txt", folder / "scenes"]


def snapshot(folder):
    return {
        file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes()) for file in folder.rglob("*")
    }


def texts(page, selector):
    """The text of each element of a browser's page that a selector finds."""
    return page.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )
