"""Locks, mirrors and downloads, against a signed archive that the test serves on loopback."""

import dataclasses
import hashlib
import http.server
import io
import json
import lzma
import os
import random
import tarfile
import threading
from pathlib import Path

import pytest
from rdma_loom import cache
from rdma_loom.host import LoomError
from rdma_loom.toolbox import archive, deb, download, host_apt, linux, lock, signature, tools

FORMAT_1 = Path(__file__).with_name("data") / "kernels-format-1.lock"
SOURCE = "linux-source-6.12"
VERSIONS = ("6.12.10-1", "6.12.9-2")


def make_package(*members):
    """Of (name, content) for a file, and (name, "target") for a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
            else:
                member.size, member.mode = len(content), 0o4755
                tar.addfile(member, io.BytesIO(content))
    parts = {"debian-binary": b"2.0\n", "control.tar": b"odd", "data.tar.xz": packed.getvalue()}
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for name, data in parts.items()
    )


def listed(name, version, data):
    checked = f"Size: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}"
    return f"Package: {name}\nVersion: {version}\nFilename: pool/{version}.deb\n{checked}\n\n"


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    """The files of an archive, and the file of the key with which gpg signed it."""
    noise = random.Random(1).randbytes(100_000)
    files, index = {}, ""
    for version in VERSIONS:
        data = make_package(("./content", version.encode()), ("./noise", noise))
        files[f"pool/{version}.deb"] = data
        index += listed(SOURCE, version, data)
    packed = files[f"dists/trixie/{archive.INDEX}"] = lzma.compress(index.encode())
    checksum = hashlib.sha256(packed).hexdigest()
    release = f"Codename: trixie\nSHA256:\n {checksum} {len(packed)} {archive.INDEX}\n"

    home = tmp_path_factory.mktemp("gpg")
    gpg = ["gpg", "--batch", "--homedir", home, f"--agent-program={tools.ROOT}/usr/bin/gpg-agent"]
    try:
        tools.run([*gpg, "--passphrase=", "--quick-generate-key", "archive", "rsa2048", "sign"])
        (home / "key").write_text(tools.run([*gpg, "--armor", "--export"]))
        document = tools.run([*gpg, "--clear-sign"], input=release.encode())
    finally:
        tools.run(["gpg-connect-agent", "--homedir", home, "--no-autostart", "killagent", "/bye"])
    return files | {"dists/trixie/InRelease": document.encode()}, home / "key"


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        data = self.server.files.get(self.path)
        if data is None:
            self.send_error(404)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append((self.path, start))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        self.wfile.write(data[start : self.server.cut_at(start)])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(signed, tmp_path, monkeypatch):
    """It stands in for Debian's own too, and the cache is a new one."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    server.files = {f"/debian/{name}": data for name, data in signed[0].items()}
    server.asked, server.cut_at = [], lambda start: None
    server.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("LOOM_MIRROR", f"{server.url}/debian/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(archive, "DEBIAN", f"{server.url}/debian")
    monkeypatch.setattr(archive, "index", archive.index.__wrapped__)
    monkeypatch.setattr(host_apt, "mirrors", host_apt.mirrors.__wrapped__)
    monkeypatch.setattr(signature, "KEYS", signed[1])
    monkeypatch.setattr(cache, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(download, "FOLDER", tmp_path / "cache/downloads")
    monkeypatch.setattr(download, "TRIES", 2)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def older(mirror):
    return archive.index("trixie").build(SOURCE, "6.12.9-2")


@pytest.fixture
def unpack(mirror, tmp_path, monkeypatch):
    """unpack(package) locks the kernel's source at that, and gives the version that is used."""

    def with_lock(package, name="source-6.12"):
        monkeypatch.setattr(linux, "LOCK", tmp_path / "lock")
        lock.write(linux.LOCK, {name: [package]})
        return (linux.unpacked(name, lambda _: None) / "content").read_text()

    return with_lock


def test_a_lock_of_format_1_opens_whole():
    stored = json.loads(FORMAT_1.read_text())["sets"]
    sets = lock.read(FORMAT_1)
    assert {name: list(map(dataclasses.asdict, sets[name])) for name in sets} == stored
    assert sets["6.12"][0].name == "linux-image-6.12.122+deb12-amd64"


@pytest.mark.parametrize("text, complaint", [("{", "make pin"), ('{"format": 2}', "format 2")])
def test_a_bad_lock_is_explained(tmp_path, text, complaint):
    (tmp_path / "lock").write_text(text)
    with pytest.raises(LoomError, match=complaint):
        lock.read(tmp_path / "lock")


def test_the_locks_cover_every_set():
    assert lock.read(linux.LOCK).keys() == linux.SETS.keys()
    sets = lock.read(tools.LOCK)
    assert sets.keys() == {listing.stem for listing in tools.LISTS.iterdir()}
    assert not [one for name in sets for one in sets[name] if "bpo" in one.version]


def test_the_locked_build_is_used_while_it_is_served(older, unpack, capfd):
    assert unpack(older) == "6.12.9-2"
    assert "no longer" not in capfd.readouterr().err


def test_the_newest_build_stands_in_for_one_that_is_gone(older, unpack, capfd):
    assert unpack(dataclasses.replace(older, version="6.12.1-1")) == "6.12.10-1"
    assert f"no longer serves {SOURCE} 6.12.1-1; using 6.12.10-1" in capfd.readouterr().err


def test_the_newest_series_stands_in_when_a_suite_has_been_archived(older, unpack):
    gone = dataclasses.replace(older, name="linux-source-7.3", version="7.3.1-1")
    assert unpack(gone, "source-7.3") == "6.12.10-1"


def test_a_package_that_differs_from_the_lock_is_refused(older, unpack):
    with pytest.raises(LoomError, match="but the lock says 00"):
        unpack(dataclasses.replace(older, file=dataclasses.replace(older.file, sha256="00")))


def test_a_package_that_differs_from_the_index_is_refused_and_not_kept(mirror, older):
    mirror.files["/debian/pool/6.12.9-2.deb"] = bytes(older.file.size)
    with pytest.raises(LoomError, match="has the checksum"):
        download.fetch([older.file], "it")
    assert not list(download.FOLDER.glob(f"{older.file.sha256}*"))


def test_a_download_goes_on_from_where_it_was_cut_off(mirror, older, monkeypatch, capfd):
    monkeypatch.setattr(download, "REPORT_SECONDS", 0)
    mirror.asked, mirror.cut_at = [], lambda start: 30_000
    with pytest.raises(LoomError, match="Run this again to go on"):
        download.fetch([older.file], "it")

    mirror.asked, mirror.cut_at = [], lambda start: start + 30_000
    download.fetch([older.file], "it")
    assert older.file.path.read_bytes() == mirror.files["/debian/pool/6.12.9-2.deb"]
    assert [start for _, start in mirror.asked] == [30_000, 60_000, 90_000]
    assert "downloading it: 0 of 0 MB" in capfd.readouterr().err


@pytest.mark.parametrize("fault", ["changed", "another key", "another suite", "unsigned"])
def test_a_release_that_debian_did_not_sign_is_refused(mirror, monkeypatch, fault):
    release, suite = mirror.files["/debian/dists/trixie/InRelease"], "trixie"
    if fault == "changed":
        release = release.replace(b"SHA256:\n ", b"SHA256:\n  ")
    elif fault == "another key":
        monkeypatch.setattr(signature, "KEYS", tools.VM / "debian-keys.asc")
    elif fault == "another suite":
        suite = "bookworm"
    else:
        release = release.partition(b"\n\n")[2].partition(b"-----")[0]
    mirror.files[f"/debian/dists/{suite}/InRelease"] = release
    with pytest.raises(LoomError, match="is not signed by Debian. Set LOOM_MIRROR"):
        archive.index(suite)


def test_text_after_the_signature_is_not_believed(mirror):
    mirror.files["/debian/dists/trixie/InRelease"] += b"Added: later\n"
    assert "Added" not in archive.locate("trixie")[1]


@pytest.mark.parametrize("suite", ["oldstable", "bookworm", "noble"])
def test_the_mirror_of_the_host_is_one_that_is_really_debians(mirror, tmp_path, monkeypatch, suite):
    monkeypatch.delenv("LOOM_MIRROR")
    release = mirror.files["/debian/dists/trixie/InRelease"]
    mirror.files["/vendor/debian/dists/trixie/InRelease"] = release.replace(b"SHA256:", b"Theirs:")
    mirror.files["/near/dists/trixie/InRelease"] = release
    sources = f"bookworm main {mirror.url}/vendor/debian/\n{suite} main {mirror.url}/near/\n"
    (tmp_path / "apt-get").write_text(f"#!/bin/sh\necho '{sources}'\n")
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    wanted = archive.DEBIAN if suite == "noble" else f"{mirror.url}/near"
    assert archive.locate("trixie")[0] == wanted


def test_the_password_of_a_mirror_is_not_shown(mirror, monkeypatch):
    monkeypatch.setenv("LOOM_MIRROR", mirror.url.replace("//", "//me:secret@") + "/none")
    with pytest.raises(LoomError, match="/none/dists") as failure:
        archive.index("trixie")
    assert "secret" not in str(failure.value)


def test_a_package_is_unpacked_inside_its_folder_and_without_privilege(tmp_path):
    members = [("./usr/tool", b"tool"), ("./link", "/usr/tool"), ("../beside", b"")]
    members += [("./up", "../.."), ("./up/through", b"")]
    (tmp_path / "deb").write_bytes(make_package(*members))
    root = tmp_path / "a/b/root"
    deb.extract(tmp_path / "deb", root)
    assert (root / "link").resolve() == root / "usr/tool"
    assert (root / "usr/tool").stat().st_mode & 0o7777 == 0o755
    assert (root / "beside").exists() and (root / "through").exists()


def test_versions_sort_as_debians():
    ordered = ["1.0~rc1-1", "1.0-1~bpo1", "1.0-1", "1.0-1+b1", "1.0a-1", "1.0+1-1", "1.10", "1:0.1"]
    assert sorted(reversed(ordered), key=archive.version_key) == ordered
