"""UCX, libfabric, Open MPI and qperf between the two HCAs, told only which transport to take."""

import re
from pathlib import Path

import pytest
from rdma_loom.toolbox import tools
from support.conversation import AWAIT_TCP_LISTENER, PORTS
from support.links import on

SECONDS = 240
RANK = """
rank=$OMPI_COMM_WORLD_RANK
UCX_NET_DEVICES=loomib$rank:1 FI_VERBS_IFACE=ib$((2 * rank)) exec "$@"
"""
UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
MPI_OVER = {
    "ucx_rc": f"{UCX} -x UCX_TLS=rc,self",
    "ucx_ud": f"{UCX} -x UCX_TLS=ud,self",
    "libfabric": "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs",
}


def converse(link, port, server, client):
    """For programs that name their port otherwise than the rest. Returns the client's output."""
    with link.guest.start(server) as serving:
        link.guest.run(["sh", "-c", AWAIT_TCP_LISTENER, "sh", port])
        output = link.guest.run(client, SECONDS).output
        serving.wait(SECONDS)
    return output


def mpirun(link, options, program):
    """Two ranks, each kept to an HCA of its own. Returns what they printed."""
    script = link.guest.scratch / "rank.sh"
    script.write_text(RANK)
    command = f"mpirun --allow-run-as-root --oversubscribe -n 2 {options} sh {script} {program}"
    return link.guest.run(command, SECONDS).stdout


# Debian's ucx_perftest finds its peer through MPI, unless it has a terminal.
@on("ib")
@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_ucx_sleeps_between_messages_and_wakes(link, transport):
    with link.carrying(2 * 1000 * 8):
        output = mpirun(link, f"-x UCX_TLS={transport}", "ucx_perftest -t tag_lat -E sleep -n 1000")
    assert re.search(r"^Final: +1000 ", output, re.MULTILINE), output


@on("ib")
@pytest.mark.parametrize("endpoint, size", [("msg", 65536), ("rdm", 65536), ("dgram", 1024)])
def test_libfabric_checks_its_data(link, endpoint, size):
    port = next(PORTS)
    place = "-d {DEV}-dgram" if endpoint == "dgram" else "-d {DEV} -s {ADDR}"
    server, client = (
        f"fi_pingpong -p verbs -e {endpoint} -c -I 20 -S {size} "
        + place.format(DEV=link[f"DEV{n}"], ADDR=link[f"ADDR{n}"])
        for n in ("", "2")
    )
    with link.carrying(2 * 20 * size):
        output = converse(link, port, f"{server} -B {port}", f"{client} -P {port} 127.0.0.1")
    assert re.search(r"^\w+ +20 +=20 ", output, re.MULTILINE), output


@on("ib")
@pytest.mark.parametrize("over", MPI_OVER)
def test_open_mpi_checks_every_byte(link, over):
    program = link.guest.scratch / "exchange"
    tools.run(["mpicc", "-O1", "-o", program, Path(__file__).parent / "mpi/exchange.c"])
    total = 2 * sum(32**power for power in range(5))
    with link.carrying(total):
        lines = mpirun(link, MPI_OVER[over], program).splitlines()
    assert sorted(lines) == [f"rank {n} on node1: {total} bytes in all" for n in range(2)]


@on("ib")
def test_qperf(link):
    tests = ["rc_lat", "rc_bw", "rc_rdma_write_bw", "rc_rdma_read_bw", "uc_lat", "ud_lat"]
    tests += ["ver_rc_compare_swap", "ver_rc_fetch_add"]
    port = next(PORTS)
    options = f"-lp {port} -li {link['DEV2']}:1 -ri {link['DEV']}:1 -t 1 -to 60 -uu"
    with link.carrying(3 * 65536):
        client = f"qperf 127.0.0.1 {options} {' '.join(tests)} quit"
        shown = converse(link, port, f"qperf -lp {port}", client)
    figures = re.findall(r"^(\w+):\n +\w+ += +([\d.]+) ", shown, re.MULTILINE)
    assert [test for test, figure in figures if float(figure)] == tests, shown
