"""Guests that are joined by cables."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..guest.guest import Guest
from ..guest.qemu import Machine

CABLES = 2  # eth0 and eth1


@contextmanager
def joined(first: Machine, second: Machine) -> Iterator[tuple[Guest, Guest]]:
    """Two guests, with a cable between their eth0 devices and another between their eth1."""
    with ExitStack() as guests:
        with ExitStack() as links:
            ends = [[links.enter_context(s) for s in socket.socketpair()] for _ in range(CABLES)]
            one = guests.push(Guest(first, 1, [cable[0] for cable in ends]))
            two = guests.push(Guest(second, 2, [cable[1] for cable in ends]))
        one.wait_for_boot()
        two.wait_for_boot()
        yield one, two
