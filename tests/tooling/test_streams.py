"""The standard streams of `rdma-loom run`, where they are full, closed or not being read."""

import os
import signal

from support.launcher import SECONDS, finish, started


def test_output_that_cannot_be_written_fails_the_run(run):
    with open("/dev/full", "w") as full:
        done = finish([*run, "--link", "none", "--", "echo", "hi"], stdout=full)
    assert done.returncode == 125
    assert "cannot write standard output: No space left on device" in done.stderr


def test_closed_input_reads_as_empty(run):
    words = [*run, "--link", "none", "--", "sh", "-c", "cat; echo ended"]
    done = finish(["sh", "-c", '"$@" <&-', "-", *words])
    assert (done.stdout, done.returncode) == ("ended\n", 0), done.stderr


def test_a_reader_that_has_paused_makes_a_timeout_and_not_a_hung_guest(run):
    with started([*run, "--link", "none", "--timeout", "2", "--", "yes"]) as loom:
        assert loom.wait(SECONDS) == 124, loom.stderr.read()


def test_a_reader_that_has_seen_enough_ends_the_command_as_a_pipe_does(run):
    ours, theirs = os.pipe()
    with started([*run, "--link", "none", "--", "yes"], stdout=theirs) as loom:
        os.close(theirs)
        with open(ours) as output:
            assert output.readline() == "y\n"
        assert (loom.wait(SECONDS), loom.stderr.read()) == (128 + signal.SIGPIPE, "")
