"""Rounds of load, traffic, disruption and unload on four CPUs: one, or LOOM_SOAK_SECONDS' worth."""

import itertools
import os
import random
import re
import time
from collections import Counter
from pathlib import Path

import pytest
from support.guests import unload
from rdma_loom.guest import kernel_log

TRAFFIC = Path(__file__).with_name("traffic.sh")
STATE = Path(__file__).with_name("state.sh")
LINK = "rdma link add siw0 type siw netdev eth0"
FABRIC = "/sys/kernel/config/loom_ib"
NAMESPACE = """
    ip netns add far
    ip link add near up type veth peer name far netns far
    ip -n far link set far up
    ip address add 198.18.0.1/24 dev near
    ip -n far address add 198.18.0.2/24 dev far
    rdma link add siw-near type siw netdev near
    ip netns exec far rdma link add siw-far type siw netdev far
"""
# A namespace lasts while a program is in it.
NO_NAMESPACE = """
    inside=$(ip netns pids far)
    ip netns del far
    kill -KILL $inside || true
    ip link del near || true
    while [ -e /sys/class/infiniband/siw-far ] || [ -e /sys/class/infiniband/siw-near ]; do
        sleep 0.1
    done
"""
DISRUPTIONS = {
    "kill the servers": "pkill -KILL -f '^(rping -s|ucmatose -b|cm-pingpong$)' || true",
    "kill the clients": "pkill -KILL -f '^(rping -c|ucmatose -s|cm-pingpong |service-)' || true",
    "delete the link": f"rdma link del siw0; {LINK}",
    "take the interface down": "ip link set eth0 down; sleep 0.3; ip link set eth0 up",
    "delete the namespace": NO_NAMESPACE + NAMESPACE,
    "reload siw": f"rmmod loom_siw; loom-insmod loom_siw; {LINK}; {NO_NAMESPACE}{NAMESPACE}",
    "restart the SM": "loom-sm stop; loom-sm start",
    "pull a cable": f"for state in 0 1; do echo $state >{FABRIC}/loomib1/port1/cable; done",
}


def start_traffic(guest):
    siw, ib, ib2 = (guest.env[f"LOOM_{name}"] for name in ("SIW_ADDR", "IB_ADDR", "IB_ADDR2"))
    loads = {
        "siw stream": ["stream", 10000, siw, siw],
        "siw churn": ["churn", 20000, siw, siw],
        "siw between namespaces": ["stream", 30000, "198.18.0.1", "198.18.0.2"],
        "ib stream": ["stream", 40000, ib, ib2],
        "ib churn": ["churn", 50000, ib, ib2],
        "cm": ["cm", 1],
        "service": ["service", 7471],
    }
    env = {"PATIENCE": f"{guest.channel.patience:.0f}"}
    inside = env | {"INSIDE": "ip netns exec far"}
    return {
        name: guest.start([TRAFFIC, *words], env=inside if "namespace" in name else env)
        for name, words in loads.items()
    }


def turns(load):
    return load.result().stdout.count("\n")


def await_turns(guest, name, load, count, seconds=300):
    """A stall fails the test with the guest's state, which is taken before anything is killed."""
    guest.channel.wait(lambda: turns(load) >= count or load.status is not None, seconds)
    if turns(load) < count:
        state = guest.run([STATE], 600).stdout
        pytest.fail(f"No turn of {name!r} got through in {seconds} s.\n{state}", pytrace=False)


def await_progress(guest, traffic):
    """Whatever has happened, each kind of traffic must get through again."""
    before = {name: turns(load) for name, load in traffic.items()}
    # The first turn to end may have begun before the last disruption.
    for more in 1, 2:
        for name, load in traffic.items():
            await_turns(guest, name, load, before[name] + more)


def one_round(guest, chance, tally):
    guest.need("siw", "ib", "cm")
    guest.run(NAMESPACE)
    traffic = start_traffic(guest)
    await_progress(guest, traffic)
    for name in chance.sample(list(DISRUPTIONS), len(DISRUPTIONS)):
        time.sleep(chance.uniform(0, 3))  # to strike at any stage of a connection
        guest.run(DISRUPTIONS[name], 240)
        tally["disruptions"] += 1
    await_progress(guest, traffic)

    # The drivers go first, under traffic.
    guest.run(["rmmod", *chance.sample(["loom_siw", "loom_ib"], 2)], 240)
    guest.run("loom-sm stop")
    for name, load in traffic.items():
        lines = load.result().stdout.splitlines()
        assert [line for line in lines if not re.fullmatch(r"done \d+", line)] == [], name
        tally[name] += len(lines)
        tally["slowest turn"] = max(tally["slowest turn"], *(int(line[5:]) for line in lines))
    unload(guest)
    guest.run(NO_NAMESPACE)
    guest.set_up.clear()


@pytest.mark.needs("siw")
def test_a_stall_is_reported_with_stacks_and_states(guest):
    address = guest.env["LOOM_SIW_ADDR"]
    # This client stays connected, and stops in the middle of its pings.
    stuck = guest.scratch / "stuck"
    stuck.write_text('#!/bin/sh\n"$@" -v -C 0 | { read -r _; touch /tmp/stuck; sleep 600; }\n')
    stuck.chmod(0o755)
    env = {"INSIDE": str(stuck), "PATIENCE": "30"}
    with guest.start([TRAFFIC, "stream", 10000, address, address], env=env) as load:
        guest.run("until [ -e /tmp/stuck ]; do sleep 0.1; done; rm /tmp/stuck")
        with pytest.raises(pytest.fail.Exception) as stall:
            await_turns(guest, "stuck", load, 1, seconds=1)
    report = str(stall.value)
    assert len(re.findall(r"state RTS .*comm rping", report)) == 2, report
    assert re.search(r"/stack:.*pipe_write", report), report
    assert report.count("--- counters\n") == 2, report


@pytest.mark.needs("siw")
def test_turns_that_outlast_their_limit_are_not_a_stall(guest):
    address = guest.env["LOOM_SIW_ADDR"]
    slow = guest.scratch / "slow"
    slow.write_text('#!/bin/sh\nsleep 1; exec "$@"\n')
    slow.chmod(0o755)
    env = {"INSIDE": str(slow), "FIRST_LIMIT": "1"}
    with guest.start([TRAFFIC, "stream", 12000, address, address], env=env) as load:
        await_turns(guest, "slow", load, 1)
    assert re.search(r"turn 12000 failed after \d+ s of 1\n", guest.read("/tmp/traffic-12000"))


@pytest.mark.slow
def test_soak(new_guest, pytestconfig):
    if pytestconfig.option.stock:
        pytest.skip("not applicable: the in-tree siw cannot lose a link under traffic")
    seed = int(os.environ.get("LOOM_SEED") or random.getrandbits(32))
    print(f"To repeat this order of events, set LOOM_SEED={seed}")
    chance, tally = random.Random(seed), Counter()
    guest = new_guest(cpus=4)
    start = time.monotonic()
    for number in itertools.count(1):
        one_round(guest, chance, tally)
        assert not (trouble := kernel_log.trouble(guest.new_kernel_log())), guest.decode(trouble)
        elapsed = time.monotonic() - start
        print(f"round {number}, {elapsed:.0f} s: {dict(tally)}", flush=True)
        if elapsed >= int(os.environ.get("LOOM_SOAK_SECONDS", 0)):
            break
