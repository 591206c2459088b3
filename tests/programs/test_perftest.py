"""perftest, as Debian ships it."""

import re

import pytest
from support.conversation import AWAIT_CM_LISTENER, AWAIT_TCP_LISTENER
from support.links import on

# The latency tests spin at both ends, which is slow when the host has no CPU to spare.
ITERATIONS = {"bw": 300, "lat": 20}


def perftest(link, program, size, server_options, client_options, await_listener, iterations=None):
    iterations = iterations or ITERATIONS[program.rpartition("_")[2]]
    # With -F it goes on even if a busy host spoils its timing of the CPU's clock.
    command = [program, "-F", "-n", iterations, *([] if "atomic" in program else ["-s", size])]
    server, client = [*command, *server_options], [*command, *client_options]
    _, output = link.converse(server, client, await_listener=await_listener)
    assert re.search(rf"^ *{size} +{iterations} +\S+ +\S+", output, re.MULTILINE), output
    return output


@on("siw", "roce")
@pytest.mark.parametrize("measure", ["bw", "lat"])
@pytest.mark.parametrize("verb", ["send", "write", "read"])
def test_through_rdma_cm(link, verb, measure):
    options = ["-R", "-d", link["DEV"]]
    program, client = f"ib_{verb}_{measure}", [*options, link["ADDR"]]
    output = perftest(link, program, 4096, options, client, AWAIT_CM_LISTENER)
    assert re.search(r"rdma_cm QPs\s*: ON", output)


@on("siw")
@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_a_long_deep_stream_of_sends_does_not_stall(link, rounds):
    options = ["-R", "-d", link["DEV"], "-t", 128]
    client = [*options, link["ADDR"]]
    for _ in range(rounds):
        output = perftest(link, "ib_send_bw", 4096, options, client, AWAIT_CM_LISTENER, 10_000)
        assert re.search(r"TX depth\s*: 128", output)


@on("ib")
@pytest.mark.parametrize("measure", ["bw", "lat"])
@pytest.mark.parametrize(
    "verb, size, options",
    [
        pytest.param("send", 65536, [], id="send"),
        pytest.param("write", 65536, [], id="write"),
        pytest.param("read", 65536, [], id="read"),
        pytest.param("atomic", 8, ["-A", "FETCH_AND_ADD"], id="fetch_and_add"),
        pytest.param("atomic", 8, ["-A", "CMP_AND_SWAP"], id="compare_and_swap"),
    ],
)
def test_across_the_switch(link, verb, size, options, measure):
    server, client = [*options, "-d", link["DEV"]], [*options, "-d", link["DEV2"], "127.0.0.1"]
    output = perftest(link, f"ib_{verb}_{measure}", size, server, client, AWAIT_TCP_LISTENER)
    assert len(set(re.findall(r"address: LID (\w+)", output))) == 2, output


@on("ib")
def test_one_event_for_each_completion(link):
    """With -e it arms before it polls, and polls once. An event too many overfills its queue."""
    server, client = ["-e", "-d", link["DEV"]], ["-e", "-d", link["DEV2"], "127.0.0.1"]
    perftest(link, "ib_send_lat", 64, server, client, AWAIT_TCP_LISTENER, 200)
