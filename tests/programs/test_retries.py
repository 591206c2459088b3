"""A conversation is tried again only for a known race of a peer, and the report counts that."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import conversation, retries
from rdma_loom.host import LoomError

CHANNEL_GONE = "rdma_get_cm_event: Bad file descriptor\n"
CASES = """
from support import retries

def test_calm():
    pass

def test_raced():
    retries.count("a race")
    retries.count("a race")

def test_lost():
    retries.count("another")
    assert False
"""


@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=["alone", "with-a-worker"])
def test_each_retry_is_in_the_summary_and_in_junit(tmp_path, options):
    (tmp_path / "test_cases.py").write_text(CASES)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    env["PYTHONPATH"] = os.pathsep.join([str(Path(retries.__file__).parents[1]), *sys.path])
    command = [sys.executable, "-m", "pytest", "-p", retries.__name__, "--junitxml=junit.xml"]
    done = subprocess.run(
        [*command, *options], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
    )

    assert " retries for a peer's race: 3 " in done.stdout
    assert "\n2 in test_cases.py::test_raced: a race\n" in done.stdout
    assert {
        case.get("name"): [(one.get("name"), one.get("value")) for one in case.iter("property")]
        for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    } == {
        "test_calm": [],
        "test_raced": [("retry", "a race")] * 2,
        "test_lost": [("retry", "another")],
    }


def rejection(status):
    return f"RDMA CM event error:\nEvent: RDMA_CM_EVENT_REJECTED; error: {status}.\n"


@pytest.fixture
def counted(monkeypatch):
    races = []
    monkeypatch.setattr(retries, "count", races.append)
    return races


def converse_after_failures(guest, failures, complaint, name="client"):
    """The client complains and fails that many times. The server ends when it has succeeded."""
    server, client = guest.scratch / "server", guest.scratch / name
    server.write_text('#!/bin/sh\nuntil [ -e "/tmp/called-$2" ]; do sleep 0.1; done\n')
    client.write_text(
        '#!/bin/sh\necho >>"$3"\n'
        '[ "$(wc -l <"$3")" -gt "$4" ] || { printf %s "$5" >&2; exit 1; }\n'
        'touch "/tmp/called-$2"; echo through\n'
    )
    for script in server, client:
        script.chmod(0o755)
    calling = [client, guest.run("mktemp").stdout.strip(), failures, complaint]
    return conversation.converse(guest, [server], guest, calling, "true")[1]


@pytest.mark.parametrize("status", [8, -111], ids=["infiniband", "iwarp"])
def test_a_perftest_that_came_too_early_is_tried_again(guest, counted, status):
    assert converse_after_failures(guest, 1, rejection(status)) == "through\n"
    assert counted == [conversation.EARLY_PERFTEST]


def test_an_rping_that_freed_its_channel_too_early_is_tried_again(guest, counted):
    assert converse_after_failures(guest, 1, CHANNEL_GONE, "rping") == "through\n"
    assert counted == [conversation.FREED_CHANNEL]


def test_the_tries_run_out(guest, counted):
    with pytest.raises(LoomError, match="REJECTED"):
        converse_after_failures(guest, conversation.TRIES, rejection(8))
    assert len(counted) == conversation.TRIES - 1


@pytest.mark.parametrize("complaint", [rejection(28), "Correlation coefficient\n", CHANNEL_GONE],
                         ids=["rejected-by-the-server", "clock", "not-rping"])
def test_any_other_failure_is_final(guest, counted, complaint):
    with pytest.raises(LoomError, match="status 1"):
        converse_after_failures(guest, 1, complaint)
    assert counted == []
