"""UCX, libfabric, Open MPI and qperf between the two HCAs, told only which transport to take."""

import re

import pytest
from support import mpi
from support.conversation import AWAIT_TCP_LISTENER, PORTS
from support.links import on

SECONDS = 240


def converse(link, port, server, client):
    """For programs that name their port otherwise than the rest. Returns the client's output."""
    with link.guest.start(server) as serving:
        link.guest.run(["sh", "-c", AWAIT_TCP_LISTENER, "sh", port])
        output = link.guest.run(client, SECONDS).output
        serving.wait(SECONDS)
    return output


# Debian's ucx_perftest finds its peer through MPI, unless it has a terminal.
@on("ib")
@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_ucx_sleeps_between_messages_and_wakes(link, transport):
    with link.carrying(2 * 1000 * 8):
        program = "ucx_perftest -t tag_lat -E sleep -n 1000"
        command = mpi.two_ranks(link.guest, f"-x UCX_TLS={transport}", program)
        output = link.guest.run(command, SECONDS).stdout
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
@pytest.mark.parametrize("over", mpi.ON_ONE_NODE)
def test_open_mpi_checks_every_byte(link, over):
    command = mpi.two_ranks(link.guest, mpi.ON_ONE_NODE[over], mpi.build(link.guest.scratch))
    with link.carrying(2 * mpi.PAIR_BYTES):
        lines = link.guest.run(command, SECONDS).stdout.splitlines()
    assert sorted(lines) == mpi.expected([1, 1])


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
