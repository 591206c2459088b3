"""A guest's RDMA links, for tests that run on each kind."""

from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from rdma_loom.guest.guest import Guest

from . import conversation
from .conversation import AWAIT_CM_LISTENER


@dataclass(frozen=True)
class Link:
    guest: Guest
    kind: str  # the name of its set-up

    def __getitem__(self, name):
        return self.guest.env[f"LOOM_{self.kind.upper()}_{name}"]

    @property
    def client_address(self):
        """On the fabric it is on the other HCA, so that traffic crosses the switch."""
        return self["ADDR2" if self.kind == "ib" else "ADDR"]

    @contextmanager
    def carrying(self, size):
        """On the fabric: the two HCAs must receive `size` bytes between them, and each some."""

        def received():
            counter = "/sys/class/infiniband/{}/ports/1/counters/port_rcv_data"
            return [4 * int(self.guest.read(counter.format(self[dev]))) for dev in ("DEV", "DEV2")]

        before = received()
        yield
        grown = [now - earlier for now, earlier in zip(received(), before)]
        assert all(grown) and sum(grown) >= size, f"the HCAs received {grown} bytes"

    def serve(self, command, port):
        return conversation.serve(self.guest, command, port)

    def converse(self, server, client, await_listener=AWAIT_CM_LISTENER):
        return conversation.converse(self.guest, server, self.guest, client, await_listener)


def on(*kinds):
    """Run a test once for each kind of link, which it gets as `link`."""
    cases = [pytest.param(kind, marks=pytest.mark.needs(kind)) for kind in kinds]
    return pytest.mark.parametrize("link", cases, indirect=True)


@pytest.fixture
def link(request, guest):
    return Link(guest, request.param)
