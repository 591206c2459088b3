"""`rdma-loom shell` and `--gdb`, with a user at a terminal."""

import os
import shlex
import sys
from contextlib import ExitStack

import pexpect
import pytest
from support.launcher import PROGRAM, finish

GDB_PROMPT = r"\(gdb\) "
SHELL_PROMPT = r"node\d:\S+[#$] "


@pytest.fixture
def terminal(as_built):
    """terminal(verb, *words) starts the launcher on a terminal of 30 lines and 200 columns."""
    with ExitStack() as started:

        def start(verb, *words):
            loom = pexpect.spawn(
                str(PROGRAM),
                [verb, *as_built, *words],
                timeout=300,
                env=os.environ | {"TERM": "dumb"},
                encoding="utf-8",
                dimensions=(30, 200),
            )
            loom.logfile_read = sys.stdout
            return started.enter_context(loom)

        yield start


def answer(loom, prompt, line):
    """Type `line` at the prompt, and return what came before that."""
    loom.expect(prompt)
    loom.sendline(line)
    return loom.before


def status(loom):
    loom.expect(pexpect.EOF)
    return loom.wait()


def test_the_shell_has_the_links_and_a_terminal_of_its_own(terminal):
    loom = terminal("shell")
    answer(loom, SHELL_PROMPT, "stty size; ls /sys/class/infiniband")
    shown = answer(loom, SHELL_PROMPT, "sh -c 'echo $((6 * 7)); exec sleep 1000'")
    assert shown.split()[-3:] == ["30", "200", "siw0"]

    loom.expect("42")
    loom.sendintr()  # for the guest's job, and not for the launcher
    answer(loom, SHELL_PROMPT, "exit 9")
    assert status(loom) == 9


def test_the_shell_of_a_lasting_cluster_leaves_it_running(as_built, name):
    assert finish([PROGRAM, "up", *as_built, "--name", name, "--link", "none"]).returncode == 0
    with pexpect.spawn(str(PROGRAM), ["shell", "--name", name], encoding="utf-8") as loom:
        answer(loom, SHELL_PROMPT, "echo $((6 * 7)) >/run/answer; exit 9")
        assert status(loom) == 9
    asked = finish([PROGRAM, "exec", "--name", name, "node1", "--", "cat", "/run/answer"])
    assert asked.stdout == "42\n"


def test_a_run_in_the_background_is_not_stopped_and_leaves_the_keys_to_the_shell(run):
    env = os.environ | {"TERM": "dumb", "PS1": "host> ", "HISTFILE": os.devnull}
    command = shlex.join(map(str, [*run, "--link", "none", "--", "sh", "-c", "exit $((6 * 7))"]))
    with pexpect.spawn("bash", ["--norc"], timeout=300, env=env, encoding="utf-8") as shell:
        answer(shell, "host> ", f"{command} &")
        # This line waits in the terminal while the launcher runs.
        answer(shell, "host> ", "wait $!; echo status $?\necho typed $((2 + 3))")
        shell.expect(r"status (\d+)")
        assert shell.match[1] == "42"
        shell.expect("typed 5")


def test_gdb_stops_in_our_module_and_knows_its_source(terminal):
    loom = terminal("run", "--gdb", "--", "sh", "-c", ": </dev/infiniband/rdma_cm; exit 5")
    answer(loom, GDB_PROMPT, "break ucma_open")
    answer(loom, GDB_PROMPT, "continue")
    assert "2, ucma_open (inode=" in answer(loom, GDB_PROMPT, "info functions ^ucma_open$")
    assert "kernel/ucma/main.c" in answer(loom, GDB_PROMPT, "print ucma_max_backlog")
    assert "= 1024" in answer(loom, GDB_PROMPT, "continue")

    assert "the command has ended" in answer(loom, GDB_PROMPT, "quit")
    assert status(loom) == 5


def test_gdb_stops_at_a_panic(terminal):
    crash = ["sh", "-c", "echo c >/proc/sysrq-trigger"]
    loom = terminal("run", "--link", "none", "--gdb", "--", *crash)
    answer(loom, GDB_PROMPT, "continue")
    assert "Breakpoint 1, " in answer(loom, GDB_PROMPT, "quit")
    assert status(loom) == 123
