"""Stock programs between a guest with our driver and one with the in-tree siw."""

import re
from contextlib import ExitStack

import pytest
from support import iwarp
from support.conversation import AWAIT_TCP_LISTENER, converse

NETEM = "loss 2% delay 1ms reorder 10%"


@pytest.fixture(params=["plain", "crc", "crc-lossy"])
def guests(request, guest_pair):
    """Ours and the other. The in-tree driver uses CRCs when its peer asks for them."""
    ours, theirs = guest_pair("siw", second_stock=True)
    assert "siw" in theirs.loaded_modules() and "loom_siw" in ours.loaded_modules()
    with ExitStack() as changes:
        changes.enter_context(iwarp.settings(ours, crc="crc" in request.param))
        for guest in (ours, theirs) if "lossy" in request.param else ():
            guest.run(f"tc qdisc add dev eth0 root netem {NETEM}")
            changes.callback(guest.run, "tc qdisc del dev eth0 root")
        yield ours, theirs


@pytest.fixture(params=["serving", "calling"])
def roles(request, guests):
    """The server and the client."""
    return guests if request.param == "serving" else guests[::-1]


def both_ends(roles, serving, calling):
    """Returns the output of the client."""
    server, client = roles
    return converse(server, serving, client, calling, AWAIT_TCP_LISTENER, timeout=180)[1]


def test_rping(roles):
    server, client = roles
    iwarp.rping(server, client, server.env["LOOM_SIW_ADDR"], count=10, size=65535)
    iwarp.rping(server, client, server.env["LOOM_SIW_ADDR6"], size=33)


def ucmatose(roles):
    common, host = ["ucmatose", "-c", 3, "-C", 20, "-S", 3001], roles[0].env["LOOM_SIW_ADDR"]
    assert "return status 0" in both_ends(roles, [*common, "-b", host], [*common, "-s", host])


def test_ucmatose(roles):
    ucmatose(roles)


@pytest.mark.parametrize("program", ["ib_send_bw", "ib_write_bw", "ib_read_bw"])
def test_perftest(roles, program):
    common = [program, "-R", "-F", "-d", "siw0", "-s", 70000, "-n", 30, "-t", 8]
    output = both_ends(roles, common, [*common, roles[0].env["LOOM_SIW_ADDR"]])
    assert re.search(r"^\s*70000\s+30\s", output, re.MULTILINE), output


@pytest.mark.parametrize("setting", [{"peer_to_peer": 1}, {"large_fpdus": 0}], ids=min)
def test_each_setting_suits_the_in_tree_driver(guest_pair, setting, kernel):
    if "peer_to_peer" in setting and "PROVE_LOCKING" in kernel.options():
        pytest.skip("not applicable: lockdep reports the in-tree driver's siw_rtr_data_ready()")
    ours, theirs = guest_pair("siw", second_stock=True)
    with iwarp.settings(ours, **setting):
        for server, client in (ours, theirs), (theirs, ours):
            iwarp.rping(server, client, server.env["LOOM_SIW_ADDR"], size=20000)


def test_the_in_tree_driver_answers_mpa_version_1(guest_pair):
    # Not rping: it accepts with the depths of the request, which that driver reports as 0 here.
    ours, theirs = guest_pair("siw", second_stock=True)
    with iwarp.settings(ours, mpa_version=1):
        ucmatose((theirs, ours))
