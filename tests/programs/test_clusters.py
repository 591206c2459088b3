"""Open MPI, qperf and fio between the nodes of a cluster."""

import json
import re
from pathlib import Path

import pytest
from rdma_loom.toolbox import tools
from support.conversation import PORTS, qperf_with_cm

pytestmark = pytest.mark.cluster(nodes=4, link="siw,roce,ib")
MIB = 1 << 20


def siw_counters(node):
    shown = node.run(["rdma", "statistic", "show", "link", "siw0/1"]).stdout
    return {name: int(count) for name, count in re.findall(r"(\w+) (\d+)\b", shown)}


def bytes_on(node, kind):
    netdev = node.env[f"LOOM_{kind.upper()}_NETDEV"]
    return int(node.guest.read(f"/sys/class/net/{netdev}/statistics/rx_bytes"))


def test_open_mpi_over_libfabric_on_siw(cluster, tmp_path):
    source = Path(__file__).parent / "mpi/exchange.c"
    tools.run(["mpicc", "-O1", "-o", tmp_path / "exchange", source])
    before = [siw_counters(node)["rx_bytes"] for node in cluster]
    script = """mpirun --allow-run-as-root --hostfile $LOOM_HOSTFILE --map-by node -n 4 \
        --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs \
        -x FI_VERBS_IFACE=$LOOM_SIW_NETDEV ./exchange"""
    lines = cluster["node1"].run(script, 600, cwd=tmp_path).stdout.splitlines()

    each = 3 * sum(32**power for power in range(5))
    assert sorted(lines) == [f"rank {n} on node{n + 1}: {4 * each} bytes in all" for n in range(4)]
    for node, earlier in zip(cluster, before):
        assert siw_counters(node)["rx_bytes"] - earlier > each
        assert {"loom_siw", "loom_ucma"} <= node.guest.loaded_modules()


# iWARP has no WRITE with immediate data, and ends a stream of SENDs that outruns its receiver.
@pytest.mark.parametrize(
    "kind, others", [("siw", ["rc_rdma_write_poll_lat"]), ("roce", ["rc_bw", "rc_rdma_write_bw"])]
)
def test_qperf(cluster, kernel, kind, others):
    server, client = cluster["node1"], cluster["node2"]
    tests = ["rc_lat", "rc_rdma_read_bw", *others]
    before = bytes_on(client, kind)
    seconds = 8 if "KASAN" in kernel.options() else 1  # there rxe's first READ takes a second
    options = [f"node1-{kind}", "-t", seconds, "-to", "60", "-uu"]
    shown = "".join(qperf_with_cm(server, client, [*options, test]) for test in tests)
    figures = re.findall(r"^(\w+):\n +\w+ += +([\d.]+) ", shown, re.MULTILINE)
    assert [test for test, figure in figures if float(figure)] == tests, shown
    assert bytes_on(client, kind) - before > 65536  # the size of a READ


# Its SENDs have no flow control and no RNR retries, so they fail whenever the server is late.
@pytest.mark.parametrize("verb", ["write", "read"])
@pytest.mark.parametrize("kind", ["siw", "roce"])
def test_fio(cluster, kind, verb):
    server, client = cluster["node1"], cluster["node2"]
    port, receiver = next(PORTS), server if verb == "write" else client
    job = f"fio --name=job --ioengine=rdma --port={port} --bs=64k --size=4m --iodepth=4"
    before = bytes_on(receiver, kind)
    serving = server.start(f"{job} --rw=read")
    server.wait_for_listener(port)
    options = f"--rw=write --verb={verb} --hostname=node1-{kind} --output-format=json"
    shown = client.run(f"{job} {options}", 120).stdout
    (result,) = json.loads(shown[shown.index("{") :])["jobs"]
    assert (result["error"], result["write"]["io_bytes"]) == (0, 4 * MIB)
    assert serving.wait().status == 0
    assert bytes_on(receiver, kind) - before > 4 * MIB
