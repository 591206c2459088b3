"""`rdma-loom run` as a user types it."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from rdma_loom import host

PROGRAM = host.VM / "rdma-loom"
SECONDS = 900


@pytest.fixture
def run(as_built):
    return [PROGRAM, "run", *as_built]


def finish(words, **options):
    options.setdefault("input", "")
    return subprocess.run(words, capture_output=True, text=True, timeout=SECONDS, **options)


def test_a_command_gets_its_words_input_folder_and_links(run, tmp_path):
    folder = tmp_path / "a folder, spaced"
    (folder / "out").mkdir(parents=True)
    script = """printf '%s|' "$@" "$PWD" "$GIVEN" "$LOOM_SIW_DEV"; cat; echo kept >out/file
        echo lost >file; ping -c 1 ::1 >/dev/null; echo complaint >&2; exit 42"""
    options = ["--rw", "out", "--env", "GIVEN=a=b", "--pcap", "capture"]
    words = ["sh", "-c", script, "-", "two words", "'quo\"tes'"]
    done = finish([*run, *options, "--", *words], cwd=folder, input="typed")

    assert done.stdout == f"two words|'quo\"tes'|{folder}|a=b|siw0|typed", done.stderr
    assert (done.stderr, done.returncode) == ("complaint\n", 42)
    assert (folder / "out/file").read_text() == "kept\n"
    assert not (folder / "file").exists()
    capture = (folder / "capture").read_bytes()
    assert "echo request" in host.run(["tcpdump", "-nr", "-"], input=capture)


def test_two_guests_reach_each_other_and_the_first_failure_ends_both(run):
    script = """until ping -c 1 -W 1 $LOOM_SIW_PEER >/dev/null; do :; done
        [ $LOOM_NODE = 2 ] || sleep 1000
        echo $LOOM_NODE of $LOOM_NODES reached $LOOM_SIW_PEER
        grep -oE '^(loom_)?siw' /proc/modules
        exit 3"""
    done = finish([*run, "--nodes", "2", "--stock", "--timeout", "300", "--", "sh", "-c", script])
    assert (done.stdout, done.returncode) == ("2 of 2 reached 192.0.2.1\nsiw\n", 3), done.stderr


def test_a_panic_has_its_own_status(run):
    done = finish([*run, "--link", "none", "--", "sh", "-c", "echo c >/proc/sysrq-trigger"])
    assert done.returncode == 123
    assert "sysrq triggered crash" in done.stderr


def test_a_timeout_has_its_own_status(run):
    done = finish([*run, "--link", "none", "--timeout", "1", "--", "sleep", "1000"])
    assert done.returncode == 124
    assert "the command did not end within 1 s" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_no_qemu_outlives_the_launcher(run, tmp_path, number):
    words = [*run, "--link", "none", "--", "sh", "-c", "echo up; sleep 1000"]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env) as loom:
        assert loom.stdout.readline() == b"up\n"
        (qemu,) = Path(f"/proc/{loom.pid}/task/{loom.pid}/children").read_text().split()
        with open(os.pidfd_open(int(qemu))) as ended:
            loom.send_signal(number)
            assert select.select([ended], [], [], 30)[0]
    if number == signal.SIGINT:
        assert loom.returncode == 130
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options, complaint",
    [
        (["--link", "token-ring"], "'token-ring' is not one of siw, roce, ib"),
        (["--rw", "/nowhere"], "'/nowhere' is not a folder"),
        (["--rw", "/dev/shm"], "a guest has its own /dev"),
        (["--pcap", "/nowhere/capture"], "No such file or directory: '/nowhere/capture'"),
        (["--gdb", "--timeout", "1"], "not allowed with argument --gdb"),
        (["--timeout", "0"], "0 is not between 1 and"),
        (["--env", "LOOM_UNSET"], "--env LOOM_UNSET: that is not set"),
        (["--kdir", "/nowhere"], "/nowhere/.config does not exist"),
    ],
)
def test_a_bad_option_is_explained_before_any_boot(options, complaint):
    done = finish([PROGRAM, "run", *options, "--", "true"])
    assert done.returncode == 125
    assert complaint in done.stderr


@pytest.mark.parametrize(
    "where, complaint",
    [
        ({"cwd": "/dev/shm"}, "a guest cannot see /dev/shm"),
        ({"env": os.environ | {"LOOM_CACHE": "/tmp/a cache"}}, "Set LOOM_CACHE to a path with no"),
    ],
    ids=["folder", "cache"],
)
def test_a_place_that_cannot_work_is_explained(where, complaint):
    done = finish([PROGRAM, "run", "--", "true"], **where)
    assert done.returncode == 125
    assert complaint in done.stderr


def test_doctor_names_a_missing_package_and_its_cure(tmp_path):
    assert finish([PROGRAM, "doctor"]).stdout.startswith("Nothing is missing.")

    query = tmp_path / "dpkg-query"
    query.write_text('#!/bin/sh\n/usr/bin/dpkg-query "$@" | grep -v " opensm$"\n')
    query.chmod(0o755)
    done = finish([PROGRAM, "doctor"], env=os.environ | {"PATH": f"{tmp_path}:{os.defpath}"})
    assert done.returncode == 1
    assert "sudo apt-get install opensm\n" in done.stdout
