"""Verified streams on a fat tree whose nodes crash and whose cables fail: one round, or
LOOM_SOAK_SECONDS' worth.
"""

import itertools
import os
import random
import re
import time
from collections import Counter
from pathlib import Path

import pytest
from rdma_loom.cluster.fabric import Subnet
from support.conversation import PORTS
from support.guests import unload

SECONDS = 600
PLACES = ["node2=host5", "node3=host16"]
# Each is given a switch above the leaves and a node, and stays until the end of its step.
FAULTS = [
    "down {switch}",
    "down {node}",
    "loss 3% {switch} {node}",
    "corrupt 3% {node}",
    "delay 20ms {node}",
    "rate 2mbit {node}",
    "drop 5 ack",
]
# rping's comparison is the only thing that may not fail while a fault lasts.
MISMATCH = "data mismatch"


class Stream:
    """Pings of 60,000 bytes from one node to the next, each moved by a READ and a WRITE."""

    def __init__(self, near, far, count=0):
        words = ["-a", far.env["LOOM_IB_ADDR"], "-p", port := next(PORTS), "-S", 60000, "-V"]
        self.server = far.guest.start(["rping", "-s", *words])
        far.guest.run(["loom-wait", port], SECONDS)
        self.client = near.guest.start(["rping", "-c", "-d", *words, "-C", count])

    def end(self):
        for process in self.client, self.server:
            if process.channel.open:
                assert MISMATCH not in process.stop().output


def rings(cluster):
    return list(itertools.pairwise([*cluster, cluster["node1"]]))


def gets_through(near, far):
    stream = Stream(near, far, 20)
    stream.client.channel.wait(lambda: stream.client.status is not None, SECONDS)
    shown = stream.client.result().stdout
    stream.end()
    assert shown.count("recv completion") == 40, f"{near} to {far}:\n{stream.client.result()}"


def resident_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) >> 10


def one_step(cluster, chance, step):
    streams = [Stream(near, far) for near, far in rings(cluster)]
    node = chance.choice(cluster.nodes)
    time.sleep(chance.uniform(0, 3))  # to strike at any stage of a connection
    if step == "crash":
        node.crash()
    else:
        switch = chance.choice(["spine1", "spine3", "middle1", "middle4", "middle8"])
        cluster.fault(f"{step.format(switch=switch, node=node)} --seed {chance.getrandbits(32)}")
    time.sleep(chance.uniform(2, 8))
    cluster.fault("clear")
    cluster.restart([node] if step == "crash" else [])
    for stream in streams:
        stream.end()
    for near, far in rings(cluster):
        gets_through(near, far)
    assert not cluster.new_complaints()


@pytest.mark.slow
def test_cluster_soak(new_cluster):
    seed = int(os.environ.get("LOOM_SEED") or random.getrandbits(32))
    print(f"To repeat this order of events, set LOOM_SEED={seed}")
    chance, tally = random.Random(seed), Counter()
    cluster = new_cluster(3, Subnet("fat-tree:4", PLACES))
    start = time.monotonic()
    for number in itertools.count(1):
        for step in chance.sample([*FAULTS, "crash"], len(FAULTS) + 1):
            one_step(cluster, chance, step)
            tally[step.split()[0]] += 1
        # On the debug kernel this looks for leaks.
        unload((node := chance.choice(cluster.nodes)).guest)
        cluster.restart([node])
        size, elapsed = resident_mib(cluster.fabric.process), time.monotonic() - start
        print(f"round {number}, {elapsed:.0f} s, fabric {size} MiB: {dict(tally)}", flush=True)
        assert size < 64
        if elapsed >= int(os.environ.get("LOOM_SOAK_SECONDS", 0)):
            break
