"""`fetch`, against servers on the loopback interface. No test can reach an address of the catalogue."""

import hashlib
import io
import shutil
import ssl
import subprocess
import tarfile
import zipfile
from random import Random
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

import stcurate
from stcurate.catalogue import Download, catalogue
from stcurate.fetching import archives, linked, transfer
from stcurate.recipe import load_recipe

PAGE = b"\n<!DOCTYPE html><html><body>Please log in</body></html>"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Take every link and checksum out of the catalogue, and the pauses out of the retries."""
    for name, source in catalogue().items():
        bare = tuple(replace(d, url=None, md5=None, sha256=None) for d in source.downloads)
        monkeypatch.setitem(catalogue(), name, replace(source, downloads=bare))
    monkeypatch.setattr(transfer, "PAUSES", (0, 0))
    monkeypatch.setenv("NO_PROXY", "*")


def files_of(root):
    found = (file for file in sorted(root.rglob("*")) if file.is_file() and ".fetch" not in file.parts)
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in found}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(files, mode="w:gz"):
    """Text stands for a symbolic link to it."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def offer(name, *downloads):
    catalogue()[name] = replace(catalogue()[name], downloads=downloads)


@pytest.fixture
def svt(corpus, serve, cli, tmp_path):
    """The drawn SVT as one download, with a checksum."""
    server, files = serve(), files_of(corpus.raw / "svt")
    data = server.files["/svt.zip"] = zipped(files)
    entry = Download(file="svt.zip", url=f"{server.url}/svt.zip", sha256=hashlib.sha256(data).hexdigest())
    offer("svt", entry)

    def fetch(*args, code=0):
        return cli("fetch", "svt", "--raw", tmp_path, *args, code=code)

    root, whole = tmp_path / "svt", files | {"svt.zip": data}
    return SimpleNamespace(
        server=server, files=files, data=data, entry=entry, fetch=fetch, root=root, whole=whole
    )


def test_a_source_is_fetched_once_and_then_builds(svt, cli, tmp_path):
    assert "checksum verified" in svt.fetch().err
    assert files_of(svt.root) == svt.whole
    (svt.root / "svt.zip").unlink()
    assert "already" in svt.fetch().out
    assert len(svt.server.requests) == 1
    cli("build", "--recipe", "real-l", "--raw", tmp_path, "--available", "--dry-run", "--workers", 1)
    shutil.rmtree(svt.root / "svt1")
    assert stcurate.fetch("svt", raw=tmp_path)[0].notes
    assert files_of(svt.root) == svt.whole


def test_a_source_that_was_unpacked_by_hand_is_not_downloaded(svt, corpus):
    shutil.copytree(corpus.raw / "svt", svt.root)
    assert "already" in svt.fetch().out
    assert not svt.server.requests


@pytest.mark.parametrize("checksum", [True, False])
@pytest.mark.parametrize("fault", ["404", "503", "page", "empty", "flipped", "half"])
def test_no_bad_file_gets_its_final_name(fault, checksum, svt):
    half = len(svt.data) // 2
    svt.server.files["/svt.zip"], message = {
        "404": (404, "404 Not Found"),
        "503": (503, "503 Service Unavailable"),
        "page": (PAGE, "web page"),
        "empty": (b"", "It is empty"),
        "flipped": (
            svt.data[:half] + bytes(64) + svt.data[half + 64 :],
            "checksum" if checksum else "damaged",
        ),
        "half": (svt.data[:half], "checksum" if checksum else "damaged"),
    }[fault]
    offer("svt", svt.entry if checksum else replace(svt.entry, sha256=None))
    assert message in svt.fetch(code=2).err
    assert files_of(svt.root) == {}
    assert len(svt.server.requests) == (3 if fault == "503" else 1)
    svt.server.files["/svt.zip"] = svt.data
    svt.fetch()
    assert files_of(svt.root) == svt.whole


def test_a_cut_connection_is_resumed_for_as_long_as_it_gets_further(svt):
    svt.server.cuts = [1000] * 5
    svt.fetch()
    assert [span for _, span in svt.server.requests] == [None, *(f"bytes={n}000-" for n in range(1, 6))]
    assert files_of(svt.root) == svt.whole


@pytest.mark.parametrize("change", ["none", "no ranges", "new file"])
def test_the_next_run_resumes(change, svt):
    svt.server.cuts = [5000, 0, 0]
    if change == "new file":
        svt.server.files["/svt.zip"] = Random(0).randbytes(9000)
    assert "5,000 bytes are kept" in svt.fetch(code=2).err
    assert files_of(svt.root) == {}
    svt.server.files["/svt.zip"], svt.server.ranges = svt.data, change != "no ranges"
    svt.fetch()
    assert svt.server.requests[-1][1] == "bytes=5000-"
    assert files_of(svt.root) == svt.whole


def test_a_server_that_ignores_ranges_and_always_cuts_is_given_up(svt):
    svt.server.ranges, svt.server.cuts = False, [1000] * 50
    svt.fetch(code=2)
    assert len(svt.server.requests) == 3


def test_a_full_disk_is_noticed_before_the_download_and_before_unpacking(svt, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=len(svt.data)))
        assert "Make room" in svt.fetch(code=2).err
        assert (svt.root / ".fetch/svt.zip.part").stat().st_size == 0
        patch.setattr(
            shutil, "disk_usage", lambda at: SimpleNamespace(free=1 if "staging" in at.parts else 1e9)
        )
        assert "Make room" in svt.fetch(code=2).err
    assert files_of(svt.root) == {}
    svt.fetch()
    assert svt.server.requests[-1][1] == f"bytes={len(svt.data)}-"
    assert files_of(svt.root) == svt.whole


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_verified_and_never_given_up(svt, serve, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = serve(context)
    secure.files = {"/svt/svt.zip": [svt.entry.url, "/moved"], "/moved": svt.data}
    assert "CERTIFICATE_VERIFY_FAILED" in svt.fetch("--mirror", secure.url, code=2).err
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert "has no TLS" in svt.fetch("--mirror", secure.url, code=2).err
    svt.fetch("--mirror", secure.url)
    assert (files_of(svt.root), svt.server.requests) == (svt.whole, [])


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("name", ["../../../out", "a/../../../../out", "..\\..\\..\\out", "C:/out", "{}/out"])
def test_paths_never_leave_the_folder(name, pack, svt, tmp_path):
    offer("svt", replace(svt.entry, sha256=None))
    svt.server.files["/svt.zip"] = pack(svt.files | {name.format(tmp_path): b"x"})
    assert "outside the source's folder" in svt.fetch(code=2).err
    assert files_of(tmp_path) == {}


def test_links_are_neither_made_nor_followed(svt, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    svt.root.mkdir()
    (svt.root / "mine").symlink_to(outside)
    offer("svt", replace(svt.entry, sha256=None))
    planted = {"door": str(outside), "door/a": b"x", "mine/b": b"x", ".fetch/done.json": b"x"}
    svt.server.files["/svt.zip"] = tarred(planted | svt.files)
    assert "1 links in svt.zip were left out" in svt.fetch().err
    assert not any(outside.iterdir())
    assert not (svt.root / "door").is_symlink()


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_that_grows_past_the_limit_is_refused(pack, svt, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_SLACK", 1000)
    offer("svt", replace(svt.entry, sha256=None))
    svt.server.files["/svt.zip"] = pack({"zeros": bytes(1 << 20)})
    assert "unpacks to over" in svt.fetch(code=2).err
    assert files_of(svt.root) == {}


def test_a_users_files_are_never_overwritten(svt):
    (svt.root / "svt1").mkdir(parents=True)
    mended = svt.files["svt1/train.xml"].replace(b"JUST", b"MUST")
    (svt.root / "svt1/train.xml").write_bytes(mended)
    (svt.root / "svt.zip").write_bytes(PAGE)
    assert "Delete it" in svt.fetch(code=2).err
    assert (svt.root / "svt.zip").read_bytes() == PAGE
    (svt.root / "svt.zip").unlink()
    assert "train.xml. They were kept" in svt.fetch().err
    assert files_of(svt.root) == svt.whole | {"svt1/train.xml": mended}


def test_two_fetches_do_not_share_a_folder(svt):
    with FileLock(svt.root / ".fetch/lock"):
        assert "Another fetch" in svt.fetch(code=2).err


def test_a_record_of_a_newer_format_is_refused(svt):
    svt.fetch()
    (svt.root / ".fetch/done.json").write_text('{"format": 2}')
    assert "format 2" in svt.fetch(code=2).err


def test_a_source_behind_an_account(corpus, cli, tmp_path):
    names = "Challenge2_Training_Task3_Images_GT", "Challenge2_Test_Task3_Images"
    root, labels = tmp_path / "ic13", "Challenge2_Test_Task3_GT.txt"
    asked = cli("fetch", "ic13", "--raw", tmp_path, code=2).err
    assert all(str(text) in asked for text in ("rrc.cvc.uab.es/?ch=2", "account", root, labels, *names))
    assert "Task12" not in asked

    root.mkdir()
    for name in names:  # flat archives, whose files have the same names
        (root / f"{name}.zip").write_bytes(zipped(files_of(corpus.raw / "ic13" / name)))
    refusal = cli("build", "--recipe", "real-l", "--raw", tmp_path, "--only", "ic13", code=2).err
    assert f"stcurate fetch ic13 --raw {tmp_path}" in refusal
    asked = cli("fetch", "ic13", "--raw", tmp_path, code=2).err.partition("Download from there")[2]
    assert labels in asked
    assert ".zip" not in asked
    shutil.copy(corpus.raw / "ic13" / labels, root)
    cli("fetch", "ic13", "--raw", tmp_path)
    assert files_of(root).items() > files_of(corpus.raw / "ic13").items()


def test_a_split_zip_and_an_archive_of_another_name(corpus, cli, tmp_path):
    root, files = tmp_path / "rctw", files_of(corpus.raw / "rctw")
    root.mkdir()
    photos = zipped({name: data for name, data in files.items() if name.startswith("train_images")})
    (root / "train_images.zip.001").write_bytes(photos[:5001])
    (root / "labels (1).tar").write_bytes(tarred(files_of(corpus.raw / "rctw/train_gts"), "w"))
    assert "train_images.zip.002" in cli("fetch", "rctw", "--raw", tmp_path, code=2).err
    (root / "train_images.zip.002").write_bytes(photos[5001:])
    cli("fetch", "rctw", "--raw", tmp_path)
    assert files_of(root / "train_images") == files_of(corpus.raw / "rctw/train_images")
    assert files_of(root / "labels (1)") == files_of(corpus.raw / "rctw/train_gts")


def test_a_recipe_from_a_mirror_goes_on_past_a_failure(corpus, serve, cli, tmp_path):
    server, lsvt, ic15 = serve(), corpus.raw / "lsvt", corpus.raw / "ic15"
    (recipe := tmp_path / "r.toml").write_text('sources = ["lsvt"]\nbenchmarks = ["ic15-2077", "ic15-1811"]')
    for n in "01":
        photos = {name: data for name, data in files_of(lsvt).items() if f"images_{n}" in name}
        server.files[f"/lsvt/train_full_images_{n}.tar.gz"] = tarred(photos)
    labels = (lsvt / "train_full_labels.json").read_bytes()
    server.files |= {
        "/lsvt/train_full_labels.json": [labels[:-9], labels],
        "/ic15/ch4_test_word_images_gt.zip": zipped(files_of(ic15 / "ch4_test_word_images_gt")),
        "/ic15/Challenge4_Test_Task3_GT.txt": (ic15 / "Challenge4_Test_Task3_GT.txt").read_bytes(),
    }
    options = "--recipe", recipe, "--raw", tmp_path / "raw"
    error = cli("fetch", *options, "--mirror", server.url + "/", code=2).err
    assert all(text in error for text in ("1 of 2 sources", "cut short", "others report 4,367,864,124"))
    cli("fetch", *options, "--mirror", server.url)
    assert len(server.requests) == 6  # nothing twice but the cut file, and nothing of IC15's training part
    cli("build", *options, "--dry-run", "--workers", 1)


def test_optional_files_come_only_on_request(svt):
    svt.server.files["/extra.txt"] = b"extra"
    offer("svt", svt.entry, Download(file="extra.txt", url=f"{svt.server.url}/extra.txt", optional=True))
    svt.fetch()
    assert not (svt.root / "extra.txt").exists()
    svt.fetch("--optional")
    assert (svt.root / "extra.txt").read_bytes() == b"extra"


def test_a_download_that_two_sources_share_is_made_once(corpus, serve, cli, tmp_path):
    server = serve()
    server.files["/both.zip"] = zipped(files_of(corpus.raw / "svtp") | files_of(corpus.raw / "cute80"))
    for name in ("svtp", "cute80"):
        offer(name, Download(file="both.zip", url=f"{server.url}/both.zip"))
    cli("fetch", "svtp,CUTE80", "--raw", tmp_path)
    assert len(server.requests) == 1
    assert files_of(tmp_path / "svtp") == files_of(tmp_path / "cute80")


def test_bad_usage(cli, tmp_path):
    assert "Name the sources" in cli("fetch", "--raw", tmp_path, code=2).err
    assert "Did you mean 'svt'?" in cli("fetch", "svtt", "--raw", tmp_path, code=2).err
    assert "https://" in cli("fetch", "svt", "--raw", tmp_path, "--mirror", "/data", code=2).err


def picture(size):
    Image.new("RGB", size).save(buffer := io.BytesIO(), "GIF")
    return buffer.getvalue()


@pytest.fixture
def book32(serve, cli, tmp_path):
    server = serve()

    def fetch(covers, *args, code=0):
        rows = (
            f'"{n}","{n}.jpg","{server.url}/{n}","Title","","1","Arts & Crafts"\n' for n in range(len(covers))
        )
        server.files = {f"/{n}": answer for n, answer in enumerate(covers)} | {
            "/list": "".join(rows).encode()
        }
        server.requests.clear()
        offer("book32", Download(file="book32-listing.csv", url=f"{server.url}/list"))
        outcome = cli("fetch", "book32", "--raw", tmp_path, *args, code=code)
        return outcome.err, sorted(path for path, _ in server.requests)

    return fetch


def test_linked_files_are_retried_and_resumed_and_dead_links_recorded(book32, tmp_path, monkeypatch):
    monkeypatch.setattr(linked, "MAX_LINKED_BYTES", 1000)
    cover, folder = picture((20, 30)), tmp_path / "book32/Arts & Crafts"
    dead = [404, PAGE, picture((1, 1)), cover + bytes(1000)]
    assert "1 images failed for now" in book32([*dead, 503, [500, cover], *[cover] * 30], code=2)[0]
    assert files_of(folder) == {f"{n}.jpg": cover for n in range(5, 36)}
    assert len((tmp_path / "book32/dead-links.tsv").read_text().splitlines()) == 4

    said, requests = book32([cover] * 36)
    assert requests == ["/4"]
    assert "1 of 36 images downloaded, 4 dead links" in said
    assert book32([cover] * 36, "--again")[1] == ["/0", "/1", "/2", "/3"]
    assert (len(files_of(folder)), (tmp_path / "book32/dead-links.tsv").read_text()) == (36, "")


def test_a_server_that_is_down_ends_the_run_early_and_marks_nothing_dead(book32, tmp_path):
    said, requests = book32([503] * 500, code=2)
    assert "in a row failed" in said
    assert len(set(requests)) < 100
    assert (tmp_path / "book32/dead-links.tsv").read_text() == ""


FILES = {f"a/{n}.bin": Random(n).randbytes(300 * n) for n in range(1, 5)}
ARCHIVES = st.sampled_from([zipped(FILES), tarred(FILES), tarred(FILES, "w")])


def unpacked(data, cuts, folder):
    bounds = [0, *sorted(cut % len(data) for cut in cuts), len(data)] if data else [0, 0]
    pieces = [folder / f"{number}" for number in range(len(bounds) - 1)]
    for piece, start, stop in zip(pieces, bounds, bounds[1:], strict=False):
        piece.write_bytes(data[start:stop])
    (folder / "out").mkdir()
    archives.unpack(pieces, folder / "out", "")
    return files_of(folder / "out")


@given(ARCHIVES, st.lists(st.integers(0, 1 << 16), max_size=4))
def test_an_archive_unpacks_alike_wherever_it_is_split(tmp_path_factory, data, cuts):
    assert unpacked(data, cuts, tmp_path_factory.mktemp("split")) == FILES


@given(ARCHIVES, st.integers(0, 1 << 16), st.none() | st.integers(1, 255))
def test_a_damaged_archive_is_refused_or_loses_nothing(tmp_path_factory, data, at, flip):
    plain, at = data.startswith(b"a/"), at % len(data)
    data = data[:at] if flip is None else data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :]
    try:
        files = unpacked(data, [], tmp_path_factory.mktemp("damaged"))
    except archives.BadArchiveError:
        return
    assert files.keys() == FILES.keys() if plain else files == FILES  # plain tar has no checksum of content


@pytest.mark.parametrize(
    ("name", "advice"),
    [("union14m", "OneDrive"), ("wordart", "Google Drive"), ("ost", "RuiKe"), ("synthtext", "torrent")],
)
def test_a_source_with_no_direct_link_says_where_to_get_it(name, advice, corpus, cli, tmp_path):
    asked = cli("fetch", name, "--raw", tmp_path, code=2).err
    assert advice in asked
    assert str(tmp_path / name) in asked
    (tmp_path / name).mkdir()
    file = "SynthText.zip" if name == "synthtext" else "download (1).zip"
    (tmp_path / name / file).write_bytes(zipped(files_of(corpus.raw / name)))
    cli("fetch", name, "--raw", tmp_path)
    assert stcurate.sources(name, raw=tmp_path)[0].state == "present"


def test_one_of_two_checksums_is_enough(svt):
    offer("svt", replace(svt.entry, md5="0" * 32, sha256="0" * 64))
    assert "checksum is" in svt.fetch(code=2).err
    offer("svt", replace(svt.entry, md5=hashlib.md5(svt.data).hexdigest(), sha256="0" * 64))
    svt.fetch()
    assert files_of(svt.root) == svt.whole


# The top folders of each archive that `real-open` needs, where its name does not tell.
ARCHIVE_FOLDERS = {
    "IIIT5K-Word_V3.0.tar.gz": "IIIT5K/",
    "Case-Sensitive-Scene-Text-Recognition-Datasets-master.zip": ("case-sensitive/", "svtp_", "cute80_"),
    "train_val_images.zip": "train_images/",
    "ctw1500_train_images.zip": "train_images/",
    "svt.zip": "",
    "Uber-Text.zip": "",
    "scene.zip": "",
}


def test_real_open_goes_from_nothing_to_a_training_set(corpus, serve, cli, tmp_path):
    server, recipe = serve(), load_recipe("real-open")
    for name in {*recipe.sources, *(test.partition("-")[0] for test in recipe.benchmarks)}:
        files = files_of(corpus.raw / name)
        for entry in catalogue()[name].downloads:
            if stem := archives.stem(entry.file):
                folders = ARCHIVE_FOLDERS.get(entry.file, f"{stem}/")
                held = {path: data for path, data in files.items() if path.startswith(folders)}
                server.files[f"/{name}/{entry.file}"] = (zipped if entry.file.endswith("zip") else tarred)(
                    held
                )
            else:
                server.files[f"/{name}/{entry.file}"] = files[entry.file]
    options = "--recipe", "real-open", "--raw", tmp_path / "raw"
    cli("fetch", *options, "--mirror", server.url)
    cli("build", *options, "--out", tmp_path / "out", "--workers", 1)
    made = stcurate.open_build(tmp_path / "out")
    assert set(made.lmdbs("train")) == set(made.lmdbs("val")) == set(recipe.sources)
    assert set(made.lmdbs("test")) == {*recipe.benchmarks, "totaltext", "hiertext", "uber"}
