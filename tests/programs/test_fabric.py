"""The ping-pong examples of libibverbs, and ping over IPoIB, between two HCAs."""

import re

import pytest
from support.conversation import AWAIT_TCP_LISTENER
from support.links import on

ROUNDS = 50


@on("ib")
@pytest.mark.parametrize("kind, size", [("rc", 16384), ("uc", 16384), ("ud", 1024), ("srq", 16384)])
def test_pingpong(link, kind, size):
    # -c checks the data, and -e sleeps on completion events.
    command = [f"ibv_{kind}_pingpong", "-c", "-e", "-n", ROUNDS, "-s", size]
    server, client = [*command, "-d", link["DEV"]], [*command, "-d", link["DEV2"], "127.0.0.1"]
    for output in link.converse(server, client, await_listener=AWAIT_TCP_LISTENER):
        assert f"\n{2 * ROUNDS * size} bytes in " in output
        assert "invalid data" not in output
        assert len(set(re.findall(r"address: +LID (\w+)", output))) == 2


@on("ib")
def test_ping_over_ipoib(link):
    counter = f"/sys/class/net/{link['NETDEV']}/statistics/rx_bytes"
    before = int(link.guest.read(counter))
    # Each is larger than the MTU. With a deadline, ping goes on until it has all its replies.
    ping = ["ping", "-c", 3, "-i", 0.2, "-w", 30, "-s", 8000, "-I", link["NETDEV2"], link["ADDR"]]
    assert link.guest.run(ping).stdout.count(f"8008 bytes from {link['ADDR']}") >= 3
    assert int(link.guest.read(counter)) - before >= 3 * 8000
