"""The Ethernet networks between the nodes. They are socket pairs, which nothing else can reach."""

import socket
import subprocess
from contextlib import ExitStack

from .. import host
from ..build import userspace

NETWORKS = ("siw", "roce", "management")  # eth0, eth1 and eth2
BUFFER_BYTES = 1 << 20


def _cable(ends: ExitStack, far_ends: ExitStack) -> tuple[socket.socket, socket.socket]:
    """Datagrams, so that a guest that is killed leaves no half of a frame behind."""
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    for end in ends.enter_context(near), far_ends.enter_context(far):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
    return near, far


def lay(nodes: int, stack: ExitStack) -> list[list[socket.socket]]:
    """The cables of each node, which serve all of its boots. `stack` takes the network down."""
    cables: list[list[socket.socket]] = [[] for _ in range(nodes)]
    for _ in NETWORKS if nodes > 1 else ():
        with ExitStack() as far_ends:
            ports = []
            for own in cables:
                near, far = _cable(stack, far_ends)
                own.append(near)
                ports.append(far.fileno())
            words = [str(userspace.PROGRAMS / "loom-switch"), *map(str, ports)]
            # It must not hold the caller's streams, whose reader waits for their end.
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            switch = host.start(words, stdin=subprocess.PIPE, pass_fds=ports, **quiet)
            stack.enter_context(switch)
            stack.callback(switch.kill)
    return cables
