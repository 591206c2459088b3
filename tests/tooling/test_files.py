"""What a command sees of the host's files, and where the files that it writes end up."""

import re
import shutil
import signal
from pathlib import Path

import pytest
from support.launcher import SECONDS, finish, started

# It leaves a file open and another mapped, in a process that outlives the command itself.
HOLDER = """
import mmap, os, sys, time
log = os.open(f"{sys.argv[1]}/log", os.O_WRONLY | os.O_CREAT)
os.write(log, b"hello\\n")
file = os.open(f"{sys.argv[1]}/mapped", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 8192)
mapping = mmap.mmap(file, 8192)
os.close(file)
mapping[4093:4099] = b"mapped"
print("written", flush=True)
time.sleep(1000)
"""
HOLD = """
trap 'echo $0 >cleaned; exit 1' INT TERM
for folder in . ../shared ../elsewhere; do
    python3 -c "$1" $folder | { head -n 1 && touch $folder/ready; } &
done
until [ -e ready ] && [ -e ../shared/ready ] && [ -e ../elsewhere/ready ]; do sleep 0.1; done
[ $0 = exit ] || { sleep 1000 & wait; }
"""


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path / name for name in ("current", "shared", "elsewhere")]
    for folder in made:
        folder.mkdir()
    return made


@pytest.fixture
def kept_in():
    """kept_in(messages, folder) is the copy of `folder` that the launcher's one line names."""
    places = []

    def find(messages, folder):
        (place,) = re.findall(r"^rdma-loom: the command wrote .* Kept in (\S+) ", messages, re.M)
        places.append(place)
        return Path(f"{place}{folder}")

    yield find
    for place in places:
        shutil.rmtree(place)


@pytest.mark.parametrize("ending, status", [("exit", 0), ("timeout", 124), ("ctrl-c", 130)])
def test_open_and_mapped_files_reach_the_host(run, folders, kept_in, ending, status):
    current, shared, elsewhere = folders
    options = ["--link", "none", "--rw", shared, *["--timeout", "30"] * (ending == "timeout")]
    with started([*run, *options, "--", "sh", "-c", HOLD, ending, HOLDER], cwd=current) as loom:
        assert [loom.stdout.readline() for _ in folders] == ["written\n"] * 3
        if ending == "ctrl-c":
            loom.send_signal(signal.SIGINT)
        assert loom.wait(SECONDS) == status
        messages = loom.stderr.read()

    assert not list(elsewhere.iterdir())
    for folder in (current, shared, kept_in(messages, elsewhere)):
        assert (folder / "log").read_text() == "hello\n"
        assert (folder / "mapped").read_bytes() == bytes(4093) + b"mapped" + bytes(4093)
    if ending != "exit":
        assert (current / "cleaned").read_text() == f"{ending}\n"


def test_discard_keeps_the_folder_unchanged_and_says_nothing(run, folders):
    current = folders[0]
    (current / "old").write_text("old\n")
    (current / "out").mkdir()
    script = "cat old; rm old; echo new >new; cat new; echo 1 >out/result; touch /etc/of-the-guest"
    options = ["--link", "none", "--discard", "--rw", "out"]
    done = finish([*run, *options, "--", "sh", "-ec", script], cwd=current)
    assert (done.stdout, done.stderr, done.returncode) == ("old\nnew\n", "", 0)
    assert sorted(path.name for path in current.rglob("*")) == ["old", "out", "result"]


def test_the_next_open_sees_what_the_host_edited_added_and_removed(run, folders):
    script = """while read -r _; do
            for folder in . ../shared ../elsewhere; do
                echo $(cat $folder/edited $folder/added $folder/replaced $folder/removed 2>&-)
            done
        done"""
    for folder in folders:
        for name in ("edited", "replaced", "removed"):
            (folder / name).write_text(f"{name}-1\n")
    words = [*run, "--link", "none", "--rw", folders[1], "--", "sh", "-c", script]
    with started(words, cwd=folders[0]) as loom:

        def seen():
            print(file=loom.stdin)
            return {loom.stdout.readline() for _ in folders}

        assert seen() == {"edited-1 replaced-1 removed-1\n"}
        for folder in folders:
            (folder / "edited").write_text("edited-to-be-longer\n")
            (folder / "added").write_text("added\n")
            (folder / "new").write_text("replaced-2\n")
            (folder / "new").replace(folder / "replaced")
            (folder / "removed").unlink()
        assert seen() == {"edited-to-be-longer added replaced-2\n"}
