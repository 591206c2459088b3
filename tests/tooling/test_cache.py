"""The cache, the lock file and the choice of kernel. These need no guest."""

import dataclasses
import hashlib
import json
import subprocess

import pytest
from loomvm import apt, cache, host, kernels, pin
from rdma_loom.host import LoomError

FORMAT_1 = {
    "format": 1,
    "sets": {"source-6.12": [{"name": "linux-source-6.12", "version": "6.12.9-1", "sha256": "ab"}]},
}


def test_an_interrupted_entry_is_made_again_from_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path)

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("thing", interrupted)
    folder = cache.entry("thing", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists() and not (folder / "half").exists()
    assert cache.entry("thing", interrupted) == folder


def test_a_lock_of_format_1_is_read(tmp_path):
    (tmp_path / "lock").write_text(json.dumps(FORMAT_1))
    package = apt.Package("linux-source-6.12", "6.12.9-1", "ab")
    assert pin.read_lock(tmp_path / "lock") == {"source-6.12": [package]}


@pytest.mark.parametrize("text, complaint", [("{", "make pin"), ('{"format": 2}', "format 2")])
def test_a_bad_lock_is_explained(tmp_path, text, complaint):
    (tmp_path / "lock").write_text(text)
    with pytest.raises(LoomError, match=complaint):
        pin.read_lock(tmp_path / "lock")


def test_the_lock_covers_every_set():
    assert pin.read_lock().keys() == pin.SETS.keys()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A local archive with two builds of the source package, in place of Debian's."""
    folder = tmp_path / "archive"
    index = ""
    for version in ("6.12.10-1", "6.12.9-2"):
        control = f"Package: linux-source-6.12\nVersion: {version}\nArchitecture: all\n"
        control += "Maintainer: none\nDescription: test\n"
        (folder / version / "DEBIAN").mkdir(parents=True)
        (folder / version / "DEBIAN/control").write_text(control)
        (folder / version / "content").write_text(version)
        host.run(["dpkg-deb", "-b", version, f"{version}.deb"], cwd=folder)
        data = (folder / f"{version}.deb").read_bytes()
        index += f"{control}Filename: ./{version}.deb\nSize: {len(data)}\n"
        index += f"SHA256: {hashlib.sha256(data).hexdigest()}\n\n"
    (folder / "Packages").write_text(index)
    for module in (apt, cache):
        monkeypatch.setattr(module, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(apt, "_source_lines", lambda _: f"deb [trusted=yes] copy:{folder} ./\n")
    monkeypatch.setattr(apt, "_options", apt._options.__wrapped__)

    def unpack(locked):
        monkeypatch.setattr(pin, "read_lock", lambda: {"source-6.12": [locked]})
        return (pin.unpacked("source-6.12", lambda _: None) / "content").read_text()

    return pin.builds("source-6.12")["6.12.9-2"][0], unpack


def test_the_locked_build_is_used_while_it_is_served(archive):
    older, unpack = archive
    assert unpack(older) == "6.12.9-2"


def test_the_newest_build_stands_in_for_one_that_is_gone(archive, capsys):
    older, unpack = archive
    assert unpack(dataclasses.replace(older, version="6.12.1-1")) == "6.12.10-1"
    assert "no longer serves linux-source-6.12 6.12.1-1; using 6.12.10-1" in capsys.readouterr().err


def test_a_package_that_differs_from_the_lock_is_refused(archive):
    older, unpack = archive
    with pytest.raises(LoomError, match="but the lock says 00"):
        unpack(dataclasses.replace(older, sha256="00"))


def test_a_missing_option_is_named(kernel):
    options = {name: value for name, value in kernel.options().items() if name != "9P_FS"}
    with pytest.raises(LoomError, match="lacks CONFIG_9P_FS\\. "):
        kernels.check_options(options, kernel.root)


@pytest.mark.parametrize(
    "series, supported",
    [("5.15", False), ("6.0", False), ("6.1", True), ("6.12", True), ("7.3", True), ("7.4", False)],
)
def test_the_build_stops_with_one_line_on_another_kernel(series, supported):
    major, minor = series.split(".")
    command = ["make", "-f", host.SOURCE / "Kbuild", f"VERSION={major}", f"PATCHLEVEL={minor}"]
    done = subprocess.run(
        [*command, "--eval=all:;@:"], capture_output=True, text=True, env=host.environment()
    )
    assert (done.returncode == 0) == supported
    if not supported:
        (line,) = done.stderr.splitlines()
        assert f"supports Linux 6.1 to 7.3, and this is {series}" in line
