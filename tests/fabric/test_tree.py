"""Two real nodes at the ends of a fat tree, under OpenSM."""

import re
import signal

import pytest
from support.conversation import PORTS

pytestmark = pytest.mark.cluster(
    nodes=2, link="ib", topology="fat-tree:4", place=["node2=host16"], memory=1024
)
SECONDS = 240
PORT = "/sys/class/infiniband/loomib0/ports/1"
MIB = 1 << 20


def lid_of(node):
    return int(node.guest.read(f"{PORT}/lid"), 16)


def counter(node, name):
    return int(node.guest.read(f"{PORT}/counters/{name}"))


def way(near, far):
    """The switches on the way, by their descriptions, each with the port that leads on."""
    traced = near.run(["ibtracert", lid_of(near), lid_of(far)], SECONDS).stdout
    return re.findall(r'-> switch port .* "(\w+)"\n\[(\d+)\]', traced)


def pings(near, far, count, size=60000):
    """rping compares each, and moves it by a READ and a WRITE. Returns the client."""
    options = ["-a", far.env["LOOM_IB_ADDR"], "-p", port := next(PORTS), "-S", size, "-V"]
    far.start(["rping", "-s", *options])
    far.wait_for_listener(port)
    words = " ".join(map(str, options))
    return near.start(f"stdbuf -oL rping -c {words} -C {count} -v | stdbuf -oL cut -c 1-30")


def await_ping(client, number):
    client.wait_for_output(f"ping data: rdma-ping-{number}:", SECONDS)


def test_ipoib_and_services_reach_across(cluster):
    one, two = cluster
    assert [node.env["LOOM_IB_PEER"] for node in cluster] == ["203.0.113.3", "203.0.113.1"]
    one.run("ping -c 1 -W 60 -s 5000 node2-ib; ping -c 1 -W 60 $LOOM_IB_PEER6", SECONDS)
    one.run("loom-sa register greeter -d loomib0 --port 7471")
    gid = one.guest.read(f"{PORT}/gids/0")[:-1].rpartition(":")[2].lstrip("0")
    assert re.search(
        rf"greeter +fe80:\S+:{gid} +7471", two.run("loom-sa resolve -d loomib0").stdout
    )
    assert {"loom_ib", "loom_ucma"} <= two.guest.loaded_modules()


def test_the_bugs_that_hardware_shows_show_across_nodes(cluster):
    one, two = cluster
    far = two.start(["bugs-across", "far", port := next(PORTS)])
    two.wait_for_listener(port)
    printed = one.run(["bugs-across", "near", port], SECONDS).stdout
    far.wait()
    lines = [(name, int(value)) for name, value in map(str.split, printed.splitlines())]
    seen = dict(lines)
    invalid_request, retries_exceeded, rnr_retries_exceeded = 9, 12, 13
    assert seen["unsignalled"] == 16 and seen["spoiled"] > 0
    assert ("deep-reads", invalid_request) in lines and seen["single-reads"] == 0
    assert seen["late-receive-ms"] >= 655 and seen["no-receive"] == rnr_retries_exceeded
    assert seen["flushed-is-receive"] == seen["crowded-reads-failed"] == 0
    assert (seen["own-number"], seen["short-timeout"]) == (retries_exceeded, 0)
    sent = f"psn: QP {seen['near-qp']:#x} on node1 sent PSN 4242"
    assert f"{sent}; QP {seen['far-qp']:#x} on node2 expects 0\n" in cluster.why()


def test_the_traced_way_is_the_one_that_carries_the_data(cluster):
    def sent():
        found = re.findall(r"(\w+):(\d+) sent (\d+) bytes", cluster.map())
        return {(name, port): int(size) for name, port, size in found}

    one, two = cluster
    ways = way(one, two) + way(two, one)
    before = sent()
    await_ping(pings(one, two, 20), 19)
    assert len(ways) == 10
    assert {end for end, size in sent().items() if size - before[end] > MIB} == set(ways)
    spine, port = ways[2]
    lid = re.search(rf'"{spine}" base port 0 lid (\d+)', one.run("ibswitches", SECONDS).stdout)[1]
    shown = one.run(["perfquery", "-x", lid, port]).stdout
    assert 4 * int(re.search(r"PortXmitData:\.*(\d+)", shown)[1]) > MIB


def test_a_stream_outlives_its_spine(cluster):
    one, two = cluster
    spine = way(one, two)[2][0]
    client = pings(one, two, 0)
    await_ping(client, 5)
    one.run(["loom-fault", "down", spine])
    await_ping(client, client.result().stdout.count("\n") + 10)
    assert way(one, two)[2][0] != spine
    assert 'class="dead"' in cluster.map() and cluster.fault("list") == f"down {spine}\n"


def test_data_is_whole_over_bad_cables_whose_counters_show_it(cluster):
    one, two = cluster
    client = pings(one, two, 0)
    await_ping(client, 0)
    before = [counter(two, name) for name in ("symbol_error", "port_rcv_errors")]
    cluster.fault("drop 20 read-response node2")
    two.run(f"until [ $(cat {PORT}/counters/symbol_error) != {before[0]} ]; do sleep 0.1; done")
    cluster.fault("corrupt 5% node2 --seed 1")
    cluster.fault("delay 1ms")
    await_ping(client, client.result().stdout.count("\n") + 10)
    assert counter(two, "symbol_error") == before[0] + 1
    assert counter(two, "port_rcv_errors") > before[1]


def test_faults_of_a_node_go_through_the_same_command_and_are_cleared(cluster):
    one, two = cluster
    assert cluster.fault("list") == ""  # the earlier tests' have gone
    cluster.fault("request loomib0 2 10", on="node2")
    two.run("loom-fault port loomib0 down")
    assert two.guest.read(f"{PORT}/state") == "1: DOWN\n"
    assert cluster.fault("list").splitlines() == [
        "--on node2 request loomib0 2 10",
        "--on node2 port loomib0 down",
    ]
    assert "was refused" in two.run("loom-fault cut loomib0 5", check=False).stderr
    cluster.fault("clear")
    assert two.guest.read(f"{PORT}/state") == "4: ACTIVE\n"
    await_ping(pings(two, one, 2, size=100), 1)


def test_the_links_fall_and_rise_with_the_trunk(cluster):
    one, two = cluster
    two.run("ip link set trunk down")
    assert two.guest.read(f"{PORT}/state") == "1: DOWN\n"
    two.run(f"ip link set trunk up; until grep -q ACTIVE {PORT}/state; do sleep 0.2; done", SECONDS)
    two.run("loom-sm ready", SECONDS)
    await_ping(pings(one, two, 2, size=100), 1)


@pytest.mark.slow
def test_the_links_fall_while_the_fabric_is_silent(cluster):
    one, two = cluster
    cluster.fabric.process.send_signal(signal.SIGSTOP)
    try:
        cluster.each(lambda n: n.run(f"until grep -q DOWN {PORT}/state; do sleep 1; done", SECONDS))
    finally:
        cluster.fabric.process.send_signal(signal.SIGCONT)
    ready = f"until grep -q ACTIVE {PORT}/state; do sleep 0.2; done; loom-sm ready"
    cluster.each(lambda node: node.run(ready, SECONDS))
    await_ping(pings(one, two, 2, size=100), 1)


def test_a_narrow_cable_holds_a_sender_up_and_loses_nothing(cluster):
    one, two = cluster
    options = f"-p {(port := next(PORTS))} -c UC -s {MIB} -n 24 -t 24"
    server = two.start(f"ib_write_bw {options}")
    two.wait_for_listener(port)
    cluster.fault("rate 80mbit node2")
    before = counter(two, "port_rcv_data")
    one.run(f"ib_write_bw {options} node2", SECONDS)
    server.wait(SECONDS)
    goal = before + 24 * MIB // 4
    two.run(f"until [ $(cat {PORT}/counters/port_rcv_data) -gt {goal} ]; do sleep 0.1; done")
    assert counter(one, "port_xmit_discards") == 0


@pytest.mark.parametrize(
    "engine", ["ftree", *(pytest.param(e, marks=pytest.mark.slow) for e in ("updn", "minhop"))]
)
def test_a_routing_engine_routes_it(cluster, engine):
    one, two = cluster
    spines = re.findall(r'(0x\w+) .*"spine', one.run("ibswitches", SECONDS).stdout)
    (file := one.guest.scratch / "roots").write_text("\n".join(spines) + "\n")
    roots = f"--root_guid_file {file}" * (engine == "updn")
    # Not as the test's own process, which would end with it.
    one.guest.run(f"loom-sm stop; loom-sm start loomib0 1 -R {engine} {roots}", SECONDS)
    assert f"{engine} tables configured on all switches" in one.guest.read("/run/loom/opensm/log")
    assert len(way(two, one)) == 5
    two.run("loom-sm ready", SECONDS)
    await_ping(pings(one, two, 2), 1)


@pytest.mark.slow
def test_osmtest_passes(cluster, tmp_path):
    script = "osmtest -f c -l log -t 5000; osmtest -f a -l log -t 5000"
    shown = cluster["node2"].run(script, 1800, cwd=tmp_path).stdout
    assert 'TEST "All Validations" PASS' in shown


@pytest.mark.slow
def test_a_standby_manager_takes_over_from_a_crashed_one(cluster):
    one, two = cluster
    two.run("loom-sm start", SECONDS)
    assert int(two.guest.read(f"{PORT}/sm_lid"), 16) == lid_of(one)
    try:
        one.crash()
        two.run(
            f"until cmp -s {PORT}/sm_lid {PORT}/lid; do sleep 0.5; done; loom-sm ready", SECONDS
        )
        shown = two.run(["sminfo"]).stdout
        assert "SMINFO_MASTER" in shown and f"sm lid {lid_of(two)} " in shown
    finally:
        two.run("loom-sm stop")
