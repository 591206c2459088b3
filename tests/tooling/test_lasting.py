"""`rdma-loom up`, and the commands that follow it."""

import os
import re
import select
import shutil
import signal
import stat
import time
from pathlib import Path

import pytest
from rdma_loom.host import CACHE
from rdma_loom.toolbox import tools
from support.launcher import PROGRAM, SECONDS, children, finish, started

WARNING = "echo '<4>WARNING: planted' >/dev/kmsg"


@pytest.fixture
def loom(name, as_built, tmp_path):
    """loom(verb, *words) runs a command for this test's cluster, which must exit with `status`."""

    def run(verb, *words, status=0, **options):
        built = as_built if verb == "up" else []
        done = finish([PROGRAM, verb, "--name", name, *built, *words], cwd=tmp_path, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def on(node, script):
    return "exec", node, "--", "sh", "-ec", script


def processes(loom):
    """The supervisor, and those that it started."""
    supervisor = int(re.search(r"process (\d+)", loom("status").stdout)[1])
    return supervisor, [os.pidfd_open(pid) for pid in (supervisor, *children(supervisor))]


def assert_all_end(ends):
    for end in ends:
        assert select.select([end], [], [], 60)[0]
        os.close(end)


def test_commands_have_their_caller_s_world_and_the_node_s_past(loom, name, tmp_path):
    loom("up", "--link", "none", "--user", "--env", "GIVEN=at up")
    assert "runs already" in loom("up", status=125).stderr
    socket = CACHE / f"clusters-{os.getuid()}" / name / "socket"
    assert not (socket.stat().st_mode | socket.parents[1].stat().st_mode) & stat.S_IRWXO
    assert "only node1" in loom(*on("node2", "true"), status=125).stderr

    script = "echo $GIVEN $NEW $(id -u) >result; cat; echo complaint >&2; exit 7"
    done = loom(*on("node1", script), status=7, input="typed", env=os.environ | {"NEW": "at exec"})
    assert (done.stdout, done.stderr) == ("typed", "complaint\n")
    assert (tmp_path / "result").read_text() == f"at up at exec {os.getuid()}\n"

    # It writes far more than is ever held for a reader, after its command has returned.
    loom(*on("node1", "(until [ -e go ]; do sleep 0.1; done; seq 2000000; touch written) &"))
    loom(*on("node1", "touch go; until [ -e written ]; do sleep 0.1; done"), timeout=120)
    loom("exec", "node1", "--timeout", "1", "--", "sleep", "1000", status=124)

    for number, heard in (signal.SIGINT, "INT"), (signal.SIGKILL, "HUP"):
        script = f"trap 'touch {heard}; exit' {heard}; echo ready; sleep 1000 & wait"
        verb, *words = on("node1", script)
        with started([PROGRAM, verb, "--name", name, *words], cwd=tmp_path) as client:
            assert client.stdout.readline() == "ready\n"
            client.send_signal(number)
            client.wait(SECONDS)
        loom(*on("node1", f"until [ -e {heard} ]; do sleep 0.1; done"), timeout=120)

    _, ends = processes(loom)
    loom("down")
    assert_all_end(ends)
    assert not socket.parent.exists()
    assert "is not running" in loom(*on("node1", "true"), status=125).stderr


def test_faults_crashes_and_reloads(loom, name, tmp_path):
    loom("up", "--nodes", "2", "--link", "siw,sa,ib", "--pcap", "capture")
    identity = "echo $LOOM_IB_ADDR $LOOM_IB_ADDR2; cat /sys/class/infiniband/loomib*/node_guid"
    assert len(set(loom(*on("all", identity)).stdout.split())) == 8

    done = loom(*on("node1", f'ssh node2 "{WARNING}"'), status=123)
    assert "node2: the kernel reported a fault" in done.stderr
    loom(*on("all", "true"))

    loom(*on("node1", "echo 7 >/sys/module/loom_ucma/parameters/max_ids; rdma_server >&- 2>&- &"))
    loom("reload")
    assert loom(*on("node1", "cat /sys/module/loom_ucma/parameters/max_ids")).stdout != "7\n"
    talk = """ssh -f node1 rdma_server; loom-wait node1:7471; rdma_client -s node1-siw
        loom-sa register greeter -d $LOOM_IB_DEV --port 1
        loom-sa register greeter -d $LOOM_ROCE_DEV --address $LOOM_ROCE_ADDR --port 1"""
    assert "rdma_client: end 0" in loom(*on("node2", talk)).stdout

    done = loom(*on("node2", "echo c >/proc/sysrq-trigger"), status=123)
    assert "node2: the guest's kernel panicked" in done.stderr and "planted" not in done.stderr
    assert "restart node2" in loom(*on("node2", "true"), status=125).stderr

    loom(*on("node1", f"echo before >{tmp_path}.log"))
    verb, *words = on("node1", "echo ready; sleep 1000")
    with started([PROGRAM, verb, "--name", name, *words], cwd=tmp_path) as client:
        assert client.stdout.readline() == "ready\n"
        loom("crash", "node1")
        assert client.wait(SECONDS) == 123
    assert re.findall(r"^node\d +(\w+)", loom("status").stdout, re.MULTILINE) == ["down", "down"]
    loom("restart", "node1")
    loom(*on("node1", f"echo after >{tmp_path}.log; ping -c 1 localhost"))
    place = Path(re.search(r"Kept in (\S+) ", loom("down").stderr)[1])
    kept = [(place / f"{boot}{tmp_path}.log").read_text() for boot in ("node1", "node1.2")]
    shutil.rmtree(place)
    assert kept == ["before\n", "after\n"]
    for file, seen in ("capture", "tcp.srcport == 7471"), ("capture.2", "icmp || icmpv6"):
        words = ["-Y", seen, "-T", "fields", "-e", "frame.protocols"]
        assert "sll:ethertype:ip" in tools.run(["tshark", "-nr", tmp_path / file, *words])


def test_a_killed_supervisor_leaves_no_process_and_a_forgotten_cluster_ends(loom):
    loom("up", "--nodes", "2", "--link", "none")
    supervisor, ends = processes(loom)
    assert len(ends) == 1 + 3 + 2
    os.kill(supervisor, signal.SIGKILL)
    assert_all_end(ends)
    assert "died with its supervisor" in loom(*on("node1", "true"), status=125).stderr

    loom("up", "--link", "none", "--idle", "10")
    _, ends = processes(loom)
    loom(*on("node1", "sleep 11"))
    loom("status")
    assert_all_end(ends)
    assert "ended after 10 s without use" in loom("status", status=125).stderr


def test_down_during_the_boot_leaves_nothing_running(loom, name, as_built):
    guests = CACHE / f"clusters-{os.getuid()}" / name / "guests"
    with started([PROGRAM, "up", "--name", name, *as_built, "--link", "none"]) as booting:
        while not guests.exists():
            assert booting.poll() is None
            time.sleep(0.05)
        assert loom("down").stderr == ""
    assert "is not running" in loom("status", status=125).stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        (["up", "--name", "../x"], "cannot name a cluster"),
        (["up", "--name", "refused", "--nodes", "32", "--memory", "1000000"], "for fewer nodes"),
        (["crash", "--name", "unborn", "node1"], "`rdma-loom up --name unborn` starts it."),
    ],
)
def test_what_cannot_work_is_refused(words, complaint):
    done = finish([PROGRAM, *words])
    assert done.returncode == 125 and complaint in done.stderr
