"""The example programs of librdmacm, as Debian ships them."""

import re

import pytest
from support.conversation import AWAIT_CM_LISTENER, AWAIT_TCP_LISTENER, PORTS, converse
from support.links import Link, on

PINGS = 20


def assert_pings(output):
    """Each line is what the server read by RDMA, or what it then wrote back."""
    numbers = re.findall(r"ping data: rdma-ping-(\d+): \S{100}", output)
    assert numbers == list(map(str, range(PINGS)))


def rping(side, address, *options):
    return ["rping", side, "-a", address, "-C", PINGS, "-S", 4000, "-v", "-V", *options]


def assert_transfers(output):
    """The last lines of ucmatose, udaddy and mckey."""
    assert "data transfers complete\n" in output
    assert "test complete\nreturn status 0\n" in output


@on("siw", "roce", "ib")
def test_rping(link):
    client = rping("-c", link["ADDR"], "-I", link.client_address)
    for output in link.converse(rping("-s", link["ADDR"]), client):
        assert_pings(output)


@on("siw", "roce")
def test_rping_over_ipv6(link):
    for output in link.converse(rping("-s", link["ADDR6"]), rping("-c", link["ADDR6"])):
        assert_pings(output)


@on("roce", "ib")
def test_rping_with_a_qp_of_its_own(link):
    for output in link.converse(rping("-s", link["ADDR"], "-q"), rping("-c", link["ADDR"], "-q")):
        assert_pings(output)


@pytest.mark.parametrize("kind", ["siw", "roce"])
def test_rping_between_two_guests(guest_pair, kind):
    one, two = (Link(guest, kind) for guest in guest_pair(kind))
    for server, client in (one, two), (two, one):
        serving, calling = rping("-s", server["ADDR"]), rping("-c", client["PEER"])
        for output in converse(server.guest, serving, client.guest, calling, AWAIT_CM_LISTENER):
            assert_pings(output)


@on("siw", "roce")
@pytest.mark.parametrize("migrate", [False, True], ids=["plain", "migrate"])
def test_ucmatose(link, migrate):
    command = ["ucmatose", "-c", 4, "-C", 10, "-S", 1000, *(["-m"] if migrate else [])]
    for output in link.converse([*command, "-b", link["ADDR"]], [*command, "-s", link["ADDR"]]):
        assert_transfers(output)
        assert ("migrating to new event channel" in output) == migrate


@on("siw", "roce")
def test_rdma_server_and_client(link):
    address = ["-s", link["ADDR"]]
    server, client = link.converse(["rdma_server", *address], ["rdma_client", *address])
    assert "rdma_server: end 0\n" in server
    assert "rdma_client: end 0\n" in client


@on("siw", "roce")
def test_rdma_xserver_and_xclient(link):
    server, client = link.converse(["rdma_xserver"], ["rdma_xclient", "-s", link["ADDR"]])
    assert "rdma_xserver: end 0\n" in server
    assert "rdma_xclient: end 0\n" in client


@on("siw", "roce")
@pytest.mark.parametrize("program, transfers", [("rstream", 4), ("riostream", 1)])
def test_rsocket_streams(link, program, transfers):
    command = [program, "-T", "verify", "-T", "blocking", "-S", 65536, "-I", 8, "-C", transfers]
    for output in link.converse([*command, "-b", link["ADDR"]], [*command, "-s", link["ADDR"]]):
        # The row is printed only if every byte was verified.
        assert re.search(rf"^custom +64k +{transfers} +8 +{transfers}m ", output, re.MULTILINE)


@on("siw", "roce")
def test_rcopy(link):
    guest, port, size = link.guest, next(PORTS), 3_000_001
    source, copy = f"/tmp/rcopy-{port}", f"/tmp/rcopy-{port}.copy"
    guest.run(f"head -c {size} /dev/urandom >{source}")
    with link.serve(["rcopy", "-p", port], port) as server:
        client = guest.run(["rcopy", source, f"{link['ADDR']}:{copy}", "-p", port], check=False)
        assert f"{size} bytes in" in client.output, client
        server.wait_for_output(r"closing\.\.\.")
    guest.run(f"cmp {source} {copy}; rm {source} {copy}")


# It cannot run on iWARP, where its TCP socket and its rdma_cm listener would want the same port.
@on("roce", "ib")
def test_cmtime(link):
    # Its last round makes up QP numbers. On one device, ib_cm takes equal ones for a stale peer.
    server = ["cmtime", "-c", 20, "-q", 0xF00000, "-b", link["ADDR"]]
    client = ["cmtime", "-c", 20, "-q", 0xF10000, "-s", link["ADDR"]]
    outputs = link.converse(server, client, await_listener=AWAIT_TCP_LISTENER)
    for output in outputs:
        assert not re.search("error|fail", output, re.IGNORECASE), output
        assert re.findall(r"^(\w+)_conn +20$", output, re.MULTILINE) == ["qp", "cm"], output
    steps = "resolve addr", "resolve route", "create qp", "cm connect", "disconnect", "destroy id"
    for step in steps:
        assert re.search(rf"^{step} +\d+ +[1-9]", outputs[1], re.MULTILINE), outputs[1]


@on("roce", "ib")
def test_udaddy(link):
    command = ["udaddy", "-c", 2, "-C", 10, "-S", 500]
    client = [*command, "-b", link.client_address, "-s", link["ADDR"]]
    # Its port is fixed.
    with link.serve([*command, "-b", link["ADDR"]], 7174) as server:
        assert_transfers(link.guest.run(client).output)
        assert_transfers(server.wait().output)


@on("roce", "ib")
def test_mckey(link):
    # The sender destroys its QP without waiting for its sends. On one CPU and at idle priority,
    # it lets a driver's worker deal with them first.
    command = ["taskset", "1", "chrt", "--idle", "0", "stdbuf", "-oL", "mckey", "-m", "239.1.2.3"]
    with link.guest.start([*command, "-b", link["ADDR"], "-C", 10]) as receiver:
        group = receiver.wait_for_output(r"joined dgid: (\S+) ")[1]
        sent = link.guest.run([*command, "-b", link.client_address, "-C", 2000, "-s"]).output
        assert f"joined dgid: {group} " in sent
        assert_transfers(sent)
        assert_transfers(receiver.wait().output)
