"""The cache, and the choice of kernel. These need no guest."""

import subprocess

import pytest
from rdma_loom import cache, host
from rdma_loom.build import kernels
from rdma_loom.cluster import kept
from rdma_loom.host import LoomError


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


def test_kept_files_give_way_oldest_first_but_never_those_of_this_run(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FOLDER", tmp_path)
    monkeypatch.setattr(kept, "MAX_RUNS", 3)
    for name in ("1", "2", "3"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    lasting = kept.Kept().folder("")
    (lasting / "file").write_text("of a node that was crashed")
    lasting.rename(tmp_path / "0-still-running")

    def keep():
        place = kept.Kept()
        folder = place.folder("")
        (folder / "file").write_text("new")
        assert str(folder) in place.close()
        return {run.name for run in tmp_path.iterdir()} - {folder.name}, folder

    others, folder = keep()
    assert others == {"0-still-running", "2", "3"} and folder.exists()
    monkeypatch.setattr(kept, "MAX_GIB", 0)
    others, folder = keep()
    assert others == {"0-still-running"} and (folder / "file").read_text() == "new"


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
