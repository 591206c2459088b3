"""Links and the module as an administrator meets them."""

from contextlib import contextmanager

import pytest
from support import iwarp
from support.conversation import AWAIT_TCP_LISTENER, PORTS, serve
from rdma_loom.build import modules

ADD_LINK = "rdma link add siw0 type siw netdev eth0"
NAMESPACES = ("left", "right")
INSIDE = [("ip", "netns", "exec", name) for name in NAMESPACES]

pytestmark = pytest.mark.needs("siw")


@pytest.fixture
def reloading(guest):
    """The shared guest, which gets our driver and its link back afterwards."""
    yield guest
    if guest.alive and "loom_siw" not in guest.loaded_modules():
        guest.run(f"rmmod siw || true; loom-insmod loom_siw; {ADD_LINK}")


def links(guest, prefix=()):
    shown = guest.run([*prefix, "rdma", "dev", "show"]).stdout
    return {line.split()[1].rstrip(":") for line in shown.splitlines()}


def rping_over_loopback(guest):
    for bind, address in [
        ("127.0.0.1", "127.0.0.1"),
        ("::1", "::1"),
        ("0.0.0.0", "127.0.0.1"),
        ("::", "::1"),
    ]:
        iwarp.rping(guest, guest, address, bind=bind)


@pytest.mark.needs("only")
def test_loopback_and_wildcard_addresses_work_with_the_default_link(guest):
    rping_over_loopback(guest)


def test_loopback_and_wildcard_addresses_work_with_one_link_on_lo(new_guest, kernel):
    if kernel.series == "6.1":
        pytest.skip("not applicable: this rdma_cm finds a link by its MAC address, and lo has none")
    guest = new_guest("siw")
    guest.run("rdma link del siw0; rdma link add siw0 type siw netdev lo")
    rping_over_loopback(guest)


def test_rping_to_a_closed_port_is_rejected(guest):
    words = ["rping", "-c", "-a", guest.env["LOOM_SIW_ADDR"], "-p", next(PORTS)]
    result = guest.run(words, check=False)

    assert result.status != 0
    assert "RDMA_CM_EVENT_REJECTED" in result.output


def character_devices(guest):
    """Each link has one, in whatever namespace it is."""
    return guest.run("ls /dev/infiniband | grep -c uverbs || true").stdout.strip()


@contextmanager
def joined_namespaces(guest):
    """Two of them, each with a link on its end of a veth pair. Their links must go with them."""
    before = character_devices(guest)
    guest.run("ip netns add left; ip netns add right")
    try:
        guest.run("ip link add left netns left type veth peer name right netns right")
        for number, name in enumerate(NAMESPACES, 1):
            guest.run(
                f"""
                ip -n {name} link set {name} up
                ip -n {name} address add 203.0.113.{number}/24 dev {name}
                ip netns exec {name} rdma link add siw-{name} type siw netdev {name}
                """
            )
        assert int(character_devices(guest)) == int(before) + 2
        yield
    finally:
        guest.run("ip netns del left; ip netns del right")
    guest.run(f"until [ $(ls /dev/infiniband | grep -c uverbs) = {before} ]; do sleep 0.1; done")


def rping_both_ways(guest):
    iwarp.rping(guest, guest, "203.0.113.1", prefixes=INSIDE)
    iwarp.rping(guest, guest, "203.0.113.2", bind="0.0.0.0", prefixes=INSIDE[::-1])


def test_namespaces_connect_in_shared_mode(guest):
    with joined_namespaces(guest):
        rping_both_ways(guest)


def test_namespaces_connect_in_exclusive_mode(new_guest):
    # In a shared guest, the change could meet the end of an earlier test's namespace. The core lets
    # that go on while remove_all_compat_devs() still sends it a uevent, which reads freed memory.
    guest = new_guest("siw")
    guest.run("rdma system set netns exclusive")
    with joined_namespaces(guest):
        # The core puts every new link in the first namespace.
        for name in NAMESPACES:
            guest.run(["rdma", "dev", "set", f"siw-{name}", "netns", name])
        assert [links(guest, prefix) for prefix in INSIDE] == [{"siw-left"}, {"siw-right"}]
        assert not links(guest) & {"siw-left", "siw-right"}
        rping_both_ways(guest)


def test_the_in_tree_driver_and_ours_refuse_each_other(reloading, kernel):
    guest = reloading
    stock = modules.stock_siw(kernel)
    address = guest.env["LOOM_SIW_ADDR"]

    assert guest.run(["loom-insmod", stock], check=False).status != 0
    assert "siw" not in guest.loaded_modules()
    iwarp.rping(guest, guest, address)

    guest.run(f"rmmod loom_siw; loom-insmod '{stock}'; {ADD_LINK}")
    try:
        assert guest.run(["loom-insmod", "loom_siw"], check=False).status != 0
        assert "loom_siw" not in guest.loaded_modules()
        assert "rmmod siw" in guest.run(["dmesg"]).stdout
        assert "siw0" in links(guest)
    finally:
        guest.run("rdma link del siw0; rmmod siw")

    guest.run(f"loom-insmod loom_siw; {ADD_LINK}")
    iwarp.rping(guest, guest, address)


def sockets_in_use(guest):
    return int(guest.read("/proc/net/sockstat").split("TCP: inuse ")[1].split()[0])


@pytest.mark.parametrize("rounds", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_unloading_leaves_nothing_even_under_traffic(reloading, rounds):
    guest = reloading
    address = guest.env["LOOM_SIW_ADDR"]
    sockets = sockets_in_use(guest)

    for number in range(rounds):
        port = next(PORTS)
        common = ["-a", address, "-p", port, "-S", "60000", "-V"]
        programs = [serve(guest, ["rping", "-s", *common], port, AWAIT_TCP_LISTENER)]
        programs.append(guest.start(["rping", "-c", "-v", *common]))
        programs[1].wait_for_output("rdma-ping-3:")

        # In turn: after the programs, while they run, and after their link has gone.
        if number % 3 == 0:
            for program in programs:
                program.stop()
        if number % 3 == 2:
            guest.run("rdma link del siw0")
        guest.run(["rmmod", "loom_siw"])
        for program in programs:
            program.stop()

        assert "loom_siw" not in guest.read("/proc/vmallocinfo")
        guest.run(f"loom-insmod loom_siw; {ADD_LINK}")

    iwarp.rping(guest, guest, address)
    count = "awk '/^TCP:/ { print $3 }' /proc/net/sockstat"
    guest.run(f"until [ $({count}) -le {sockets} ]; do sleep 0.1; done")
