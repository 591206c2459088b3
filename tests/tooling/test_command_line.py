"""`rdma-loom run` as a user types it."""

import errno
import os
import re
import select
import shutil
import signal
import subprocess

import pytest
from rdma_loom.toolbox import tools
from support import conversation, retries
from support.launcher import PROGRAM, children, finish


def test_a_command_gets_its_words_input_folder_environment_and_links(run, tmp_path):
    folder = tmp_path / "a folder, spaced"
    folder.mkdir()
    script = """printf '%s|' "$@" "$PWD" "$GIVEN" "$INHERITED" "$HOME" $(umask) "$LOOM_SIW_DEV"
        cat; echo complaint >&2; exit 42"""
    words = ["sh", "-c", script, "-", "two words", "'quo\"tes'"]
    env = os.environ | {"INHERITED": "two\nlines", "GIVEN": "replaced"}
    done = finish(
        [*run, "--env", "GIVEN=a=b", "--", *words], cwd=folder, env=env, input="typed", umask=0o027
    )

    printed = ["two words", "'quo\"tes'", str(folder), "a=b", "two\nlines", env["HOME"], "0027"]
    assert done.stdout.split("|") == [*printed, "siw0", "typed"], done.stderr
    assert (done.stderr, done.returncode) == ("complaint\n", 42)


def test_the_path_of_a_virtualenv_serves_the_command_and_not_the_set_ups(run, tmp_path):
    """It has only Python, and programs that would break a set-up."""
    (tmp_path / "python3").symlink_to(shutil.which("python3"))
    for name in ("ip", "modprobe", "rdma", "sh"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho the {name} of the user; exit 7\n")
        (tmp_path / name).chmod(0o755)
    env = os.environ | {"PATH": str(tmp_path)}
    done = finish([*run, "--env", "PATH", "--", "rdma"], env=env)
    assert (done.stdout, done.returncode) == ("the rdma of the user\n", 7), done.stderr


def test_the_command_is_ended_when_memory_runs_out_and_the_guest_goes_on(run):
    script = "qp-hog $LOOM_IB_DEV >&2; echo $?; ibv_devices"
    done = finish([*run, "--link", "ib", "--memory", "512", "--", "sh", "-c", script])
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[0]) in (errno.ENOMEM, 128 + signal.SIGKILL), done.stderr
    assert "loomib0" in done.stdout


def test_the_capture_has_every_byte_of_a_stream(run, tmp_path):
    # support/conversation.py has the race of perftest's for which this tries again.
    script = """for port in 1 2 3 4 5; do
            ib_send_bw -R -d $LOOM_SIW_DEV -p 700$port >/dev/null & server=$!
            until rdma resource show cm_id | grep -q "LISTEN.*:700$port "; do sleep 0.1; done
            ib_send_bw -R -d $LOOM_SIW_DEV -p 700$port $LOOM_SIW_ADDR 2>errors & client=$!
            while [ -e /proc/$client ] && ! grep -q REJECTED errors; do sleep 0.5; done
            grep REJECTED errors || { wait $client; wait $server; exit; }
            kill -KILL $server $client || true
        done; exit 1"""
    options = ["--pcap", "capture", "--timeout", "240"]
    done = finish([*run, *options, "--", "sh", "-ec", script], cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr

    for _ in range(done.stdout.count("REJECTED")):
        retries.count(conversation.EARLY_PERFTEST)
    reached = {}  # by sender, how far its bytes are there with no gap
    listing = tools.run(["tcpdump", "-Z", "root", "-nr", tmp_path / "capture", "tcp"])
    segments = re.findall(r"IP (\S+ > \S+): .*? seq (\d+):(\d+),.* length", listing)
    for sender, start, end in sorted(segments, key=lambda segment: int(segment[1])):
        assert int(start) <= reached.get(sender, 1), f"{sender} lacks bytes before {start}"
        reached[sender] = max(int(end), reached.get(sender, 1))
    assert max(reached.values()) > 1000 * 65536


def test_two_guests_reach_each_other_and_the_first_failure_ends_both(run):
    script = """until ping -c 1 -W 1 $LOOM_SIW_PEER >/dev/null; do :; done
        [ $LOOM_NODE = 2 ] || sleep 1000
        echo $LOOM_NODE of $LOOM_NODES reached $LOOM_SIW_PEER
        grep -oE '^(loom_)?siw' /proc/modules
        exit 3"""
    done = finish([*run, "--nodes", "2", "--stock", "--timeout", "300", "--", "sh", "-c", script])
    assert (done.stdout, done.returncode) == ("2 of 2 reached 192.0.2.1\nsiw\n", 3), done.stderr


def test_the_run_ends_with_the_client_although_its_server_never_exits(run):
    script = """ssh -f node1 qperf; loom-wait node1:19765
        qperf node1-siw -cm1 -t 1 rc_lat; printf 'no newline' >&2; exit 7"""
    options = ["--nodes", "2", "--on", "node2", "--label", "--timeout", "120"]
    done = finish([*run, *options, "--", "sh", "-ec", script])
    assert re.fullmatch(r"node2: rc_lat:\nnode2: +latency += .*\n", done.stdout), done.stderr
    assert (done.stderr, done.returncode) == ("node2: no newline\n", 7)


def test_a_panic_on_any_node_ends_the_run_and_is_reported_once(run):
    script = "ssh -f node2 'echo c >/proc/sysrq-trigger'; sleep 1000"
    options = ["--link", "none", "--nodes", "2", "--on", "node1"]
    done = finish([*run, *options, "--", "sh", "-c", script])
    assert done.returncode == 123
    assert "rdma-loom: node2: the guest's kernel panicked" in done.stderr
    assert done.stderr.count("sysrq triggered crash") == 1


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
        (qemu,) = children(loom.pid)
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
        (["--rw", ".", "--discard"], "--discard keeps the current folder unchanged, but --rw"),
        (["--pcap", "/nowhere/capture"], "No such file or directory: '/nowhere/capture'"),
        (["--gdb", "--timeout", "1"], "not allowed with argument --gdb"),
        (["--timeout", "0"], "0 is not between 1 and"),
        (["--env", "LOOM_UNSET"], "--env LOOM_UNSET: that is not set"),
        (["--nodes", "33"], "33 is not between 1 and 32"),
        (["--nodes", "32", "--memory", "1000000"], "32 nodes of 1000000 MiB can take"),
        (["--nodes", "2", "--on", "node3"], "no node called 'node3'. The cluster has node1 to"),
        (["--topology", "star"], "are for InfiniBand. Add --link ib."),
        (["--link", "ib", "--topology", "/nowhere"], "cannot read /nowhere: No such file"),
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


def test_doctor_names_the_setting_to_change(tmp_path):
    assert finish([PROGRAM, "doctor"]).stdout.startswith("Nothing is missing.")

    (tmp_path / "file").touch()
    env = os.environ | {"LOOM_CACHE": f"{tmp_path}/file/cache", "LOOM_MIRROR": tmp_path.as_uri()}
    done = finish([PROGRAM, "doctor"], env=env)
    assert done.returncode == 1
    assert "Set LOOM_CACHE to a folder that you can write." in done.stdout
    assert "Set LOOM_MIRROR" in done.stdout
