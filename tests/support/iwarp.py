"""What the tests of iWARP links do with stock programs."""

from contextlib import contextmanager

from .conversation import AWAIT_TCP_LISTENER, converse


@contextmanager
def settings(guest, **values):
    """Change settings of the guest's link, and put them back."""
    folder = f"/sys/class/infiniband/{guest.env['LOOM_SIW_DEV']}"
    before = {name: int(guest.read(f"{folder}/{name}")) for name in values}

    def write(wanted):
        guest.run("".join(f"echo {value:d} >{folder}/{name}\n" for name, value in wanted.items()))

    write(values)
    try:
        yield
    finally:
        if guest.alive:
            write(before)


def rping(server, client, address, *, bind=None, count=5, size=1000, prefixes=((), ())):
    """Run rping, which checks the data that it moves with SEND, READ and WRITE."""
    common = ["-C", count, "-S", size, "-V"]
    serving = ["rping", "-s", "-a", bind or address, *common]
    calling = ["rping", "-c", "-v", "-a", address, *common]
    _, output = converse(server, serving, client, calling, AWAIT_TCP_LISTENER, prefixes)
    assert output.count("ping data: rdma-ping-") == count, output[-2000:]
