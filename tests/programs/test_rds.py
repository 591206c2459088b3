"""RDS sockets between the two HCAs."""

import pytest
from support.links import on

SIZES = (1, 4096, 4097, 100_000)  # RDS sends fragments of 4 KiB
EXCHANGE = f"""
import os, socket
ends = [socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) for _ in range(2)]
for end, name in zip(ends, ("LOOM_IB_ADDR", "LOOM_IB_ADDR2")):
    end.bind((os.environ[name], 4000))
for size in {SIZES}:
    for sender, receiver in (ends, reversed(ends)):
        message = os.urandom(size)
        sender.sendto(message, receiver.getsockname())
        print(receiver.recvfrom(size + 1) == (message, sender.getsockname()))
"""


@on("ib")
def test_messages_arrive_whole_in_both_directions(link, kernel):
    if "PROVE_LOCKING" in kernel.options():
        # A bind takes a handler_mutex under rds_trans_sem, and a request the other way round.
        pytest.skip("not applicable: lockdep reports the stock RDS when it accepts a connection")
    link.guest.run(["modprobe", "rds_rdma"])
    try:
        with link.carrying(2 * sum(SIZES)):
            printed = link.guest.run(["python3", "-c", EXCHANGE], 240).stdout
        assert printed.split() == ["True"] * 2 * len(SIZES)
    finally:
        link.guest.run(["modprobe", "-r", "rds_rdma"], 240)
