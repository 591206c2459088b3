"""Open MPI, qperf and fio between the nodes of a cluster."""

import json
import re

import pytest
from support import bare_root, mpi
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
    before = [siw_counters(node)["rx_bytes"] for node in cluster]
    options = f"-n 4 {mpi.LIBFABRIC} -x FI_VERBS_IFACE=$LOOM_SIW_NETDEV"
    done = cluster["node1"].run(f"{mpi.ACROSS} {options} {mpi.build(tmp_path)}", 600)

    assert sorted(done.stdout.splitlines()) == mpi.expected([1, 2, 3, 4])
    for node, earlier in zip(cluster, before):
        assert siw_counters(node)["rx_bytes"] - earlier > 3 * mpi.PAIR_BYTES
        assert {"loom_siw", "loom_ucma"} <= node.guest.loaded_modules()


def test_open_mpi_over_ucx_on_roce(cluster, tmp_path):
    before = bytes_on(cluster["node2"], "roce")
    options = f"-n 2 {mpi.UCX} -x UCX_NET_DEVICES=rxe0:1 -x UCX_TLS=rc,self"
    done = cluster["node1"].run(f"{mpi.ACROSS} {options} {mpi.build(tmp_path)}", 120)
    assert sorted(done.stdout.splitlines()) == mpi.expected([1, 2])
    assert bytes_on(cluster["node2"], "roce") - before > mpi.PAIR_BYTES


@pytest.mark.slow
@pytest.mark.parametrize("kind, device", [("roce", "rxe0"), ("ib", "loomib0")])
def test_the_ucx_of_debian_12(cluster, kind, device):
    root = bare_root.unpacked("bookworm", ("ucx-utils", "ibverbs-providers"))
    folders = (
        "lib/x86_64-linux-gnu",
        "usr/lib/x86_64-linux-gnu",
        "usr/lib/x86_64-linux-gnu/libibverbs",
    )
    libraries = ":".join(f"{root}/{folder}" for folder in folders)
    program = f"{root}/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 {root}/usr/bin/ucx_perftest"
    settings = (
        f"LD_LIBRARY_PATH={libraries} RDMAV_DRIVERS=rxe UCX_TLS=rc UCX_NET_DEVICES={device}:1"
    )
    command = f"{settings} {program} -p {(port := next(PORTS))} -t tag_lat -n 50 -w 5"
    server = cluster["node1"].start(command)
    cluster["node1"].wait_for_listener(port)
    shown = cluster["node2"].run(f"{command} node1", 120).stdout
    server.wait()
    assert re.search(r"^Final: +50 ", shown, re.MULTILINE), shown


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
