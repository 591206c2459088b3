"""The nodes of a cluster: their names, their networks, and how they wait for each other."""

import hashlib
import os
import random
import re
from pathlib import Path

import pytest
from rdma_loom.host import LoomError
from support.launcher import children

# The same as in tests/programs/test_clusters.py, so that one boot serves both.
pytestmark = pytest.mark.cluster(nodes=4, link="siw,roce")
NAMES = ["node1", "node2", "node3", "node4"]


def received(node, netdev):
    return int(node.guest.read(f"/sys/class/net/{netdev}/statistics/rx_bytes"))


def test_each_node_has_its_own_name_addresses_and_guids(cluster):
    script = "hostname; echo $LOOM_NODE $LOOM_NODES $LOOM_SIW_PEER; cat $LOOM_HOSTFILE"
    for number, node in enumerate(cluster, 1):
        following = cluster[NAMES[number % 4]].env["LOOM_SIW_ADDR"]
        own = [f"node{number}", str(number), "4", following]
        assert node.run(script).stdout.split() == own + NAMES
    guids = [node.run("cat /sys/class/infiniband/*/node_guid").stdout.split() for node in cluster]
    assert len({guid for own in guids for guid in own}) == 8


@pytest.mark.parametrize("suffix, netdev", [("-siw", "eth0"), ("-roce", "eth1"), ("", "eth2")])
def test_a_name_leads_over_its_own_switch_to_its_node_alone(cluster, suffix, netdev):
    size = 1 << 20
    cluster["node3"].run(f"ip link set {netdev} promisc on")  # to count what is not meant for it
    ports = [(node, f"eth{number}") for node in cluster for number in range(3)]
    before = {port: received(*port) for port in ports}
    script = f"head -c {size} /dev/zero | ssh node4{suffix} 'hostname; wc -c'"
    assert cluster["node2"].run(script).stdout.split() == ["node4", str(size)]
    busy = [key for key, count in before.items() if received(*key) - count > size / 2]
    assert busy == [(cluster["node4"], netdev)]


def test_the_management_network_has_no_rdma_link(cluster):
    assert re.findall(r"netdev (\S+)", cluster["node1"].run("rdma link").stdout) == ["eth0", "eth1"]


def test_nothing_of_the_cluster_is_on_a_network_of_the_host(cluster):
    def sockets(table):
        return {line.split()[9] for line in Path(table).read_text().splitlines()[1:]}

    tables = [f"/proc/net/{name}" for name in ("tcp", "tcp6", "udp", "udp6")]
    on_a_network = set().union(*map(sockets, filter(os.path.exists, tables)))
    processes = children(os.getpid())
    held = [os.readlink(fd) for pid in processes for fd in Path(f"/proc/{pid}/fd").iterdir()]
    inodes = set(re.findall(r"socket:\[(\d+)\]", " ".join(held)))
    assert len(inodes) >= 4 * 3 * 2 and not inodes & on_a_network


def test_one_node_sees_what_another_wrote(cluster, tmp_path):
    for node in cluster:
        node.run("touch log; wc -l <log >count; echo $(hostname) $(cat count) >>log", cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "node1 0\nnode2 1\nnode3 2\nnode4 3\n"


def test_ssh_carries_words_streams_and_the_status(cluster, tmp_path):
    data = random.Random(1).randbytes(3 << 20)
    (tmp_path / "data").write_bytes(data)
    remote = "'cat; echo $LOOM_SIW_ADDR $HOME $PWD >&2;' exit 7"
    script = f"{{ ssh -x -o BatchMode=yes me@node3 -q -- {remote} || echo $? >&2; }} <data | md5sum"
    done = cluster["node1"].run(script, cwd=tmp_path)
    assert done.stdout.split()[0] == hashlib.md5(data).hexdigest()
    assert done.stderr == f"192.0.2.3 {os.environ['HOME']} {Path.cwd()}\n7\n"


def test_ssh_gives_a_terminal_only_on_request_and_ends_with_its_reader(cluster):
    script = "ssh node2 tty || true; ssh -tt node2 tty; ssh node2 yes | head -n 1"
    assert re.fullmatch(r"not a tty\n/dev/pts/\d+\r\ny\n", cluster["node1"].run(script).stdout)


@pytest.mark.parametrize(
    "words, complaint",
    [
        (["node5", "true"], "node5 is not in this cluster"),
        (["-L", "1:node1:2", "node2"], "-L is not supported"),
        (["-n"], "usage: ssh"),
    ],
)
def test_ssh_says_what_it_cannot_do(cluster, words, complaint):
    done = cluster["node1"].run(["ssh", *words], check=False)
    assert done.status == 255 and complaint in done.stderr


def test_scp_reaches_a_node_s_own_files(cluster):
    script = "echo carried >/run/own; scp /run/own node2:/run/copy; ssh node2 cat /run/copy"
    assert cluster["node1"].run(script).stdout == "carried\n"


def test_no_node_passes_a_barrier_before_all_have_come(cluster, tmp_path):
    script = """for round in 1 2 3 4; do
            [ $round != $LOOM_NODE ] || sleep 1
            touch $round.$LOOM_NODE; loom-barrier; echo $round.*
        done"""
    rounds = "".join(f"{n}.1 {n}.2 {n}.3 {n}.4\n" for n in (1, 2, 3, 4))
    for process in [node.start(script, cwd=tmp_path) for node in cluster]:
        assert process.wait().stdout == rounds


def test_a_barrier_names_the_nodes_that_did_not_come(cluster):
    alone = cluster["node2"].run("loom-barrier --timeout 1", check=False)
    assert alone.status == 1 and alone.stderr.endswith("after 1 s node2 still waits for node1\n")
    cluster["node3"].start("loom-barrier")
    first = cluster["node1"].run("loom-barrier --timeout 10", check=False)
    assert first.status == 1 and first.stderr.endswith("waits for node2 node4\n")


@pytest.mark.parametrize(
    "server, client",
    [
        ("rdma_server -p 7471", "rdma_client -p 7471 -s node1-roce"),
        ("ibv_rc_pingpong -d rxe0 -g 1 -n 3 -p 7471", "$SERVER node1"),
    ],
    ids=["rdma_cm", "tcp"],
)
def test_waiting_for_a_listener_leaves_it_its_one_connection(cluster, server, client):
    calling = cluster["node2"].start(f"loom-wait node1:7471; {client}", env={"SERVER": server})
    with pytest.raises(LoomError, match="nothing listened on node1:7471 in 1 s"):
        cluster["node1"].wait_for_listener(7471, timeout=1)
    assert calling.status is None
    cluster["node1"].run(server)
    assert calling.wait().status == 0


@pytest.mark.parametrize("target", ["node9:1", "node1:65536", "node1", ""])
def test_waiting_for_what_cannot_be_is_refused(cluster, target):
    done = cluster["node1"].run(["loom-wait", target], check=False)
    assert done.status == 2 and re.search("not in this cluster|not a port", done.stderr)


def test_a_crashed_node_says_no_goodbye_holds_nobody_up_and_comes_back_new(cluster):
    watcher, victim = cluster["node1"], cluster["node4"]
    victim.run("touch /run/old")
    login = watcher.start("ssh node4 'echo in; sleep 1000'")
    login.wait_for_output("in\n")
    victim.crash()
    with pytest.raises(LoomError, match="node4 is down"):
        victim.run("true")

    # More than the switch keeps for the dead node, and then something behind it.
    before = received(cluster["node2"], "eth2")
    flood = "dd if=/dev/zero bs=60000 count=100 >/dev/udp/198.19.0.77/9"
    watcher.run("ip neighbour replace 198.19.0.77 dev eth2 lladdr ff:ff:ff:ff:ff:ff")
    watcher.run(["bash", "-c", flood])
    assert watcher.run("ssh node2 hostname").stdout == "node2\n"
    assert received(cluster["node2"], "eth2") - before > 5 << 20
    assert login.status is None
    victim.restart()
    assert watcher.run("ssh node4 'ls /run/old || hostname'").stdout == "node4\n"
