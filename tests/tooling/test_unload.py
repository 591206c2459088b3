"""After everything else, in the guest that the tests shared."""

import pytest
from support.guests import unload

pytestmark = [pytest.mark.last, pytest.mark.needs("ucma", "sa", "siw", "ib", "cm")]

# A workqueue's own thread. Those that it shares keep its name after it has gone.
RESCUER = "grep -qsE '^(kworker/R-)?{}' /proc/[0-9]*/comm"
# What the modules put outside themselves. The kernel takes none of it back on their behalf.
TRACES = {
    "the rdma_cm device": "[ -e /dev/infiniband/rdma_cm ]",
    "the loom_cm device": "[ -e /dev/infiniband/loom_cm ]",
    "ucma's settings": "[ -e /proc/sys/net/rdma_ucm/max_backlog ]",
    "the fabric's controls": "[ -e /sys/kernel/config/loom_ib ]",
    "the iWARP link": '[ -e "/sys/class/infiniband/$LOOM_SIW_DEV" ]',
    "the first HCA": '[ -e "/sys/class/infiniband/$LOOM_IB_DEV" ]',
    "the second HCA": '[ -e "/sys/class/infiniband/$LOOM_IB_DEV2" ]',
    "the IPoIB interface": '[ -e "/sys/class/net/$LOOM_IB_NETDEV" ]',
    "siw's workqueue": RESCUER.format("loom_siw"),
    "the fabric's taps": "[ -e /sys/kernel/debug/loom_ib ]",
}
MODULES = {"loom_ucma", "loom_sa", "loom_siw", "loom_ib", "loom_cm"}


def traces(guest):
    script = "".join(f'if {test}; then echo "{name}"; fi\n' for name, test in TRACES.items())
    return guest.run(script).stdout.splitlines()


def test_the_modules_unload_and_leave_nothing_behind(guest):
    if guest.machine.stock:
        pytest.skip("not applicable: the stock modules serve this guest")
    assert MODULES <= guest.loaded_modules()
    assert traces(guest) == list(TRACES)
    unload(guest)
    assert traces(guest) == []

    # Whatever is still registered with the RDMA core is now called, or registered twice.
    guest.run(["rdma", "link", "delete", guest.env["LOOM_ROCE_DEV"]])
    for module in sorted(MODULES):
        guest.run(["loom-insmod", module])
    assert MODULES <= guest.loaded_modules()
    unload(guest)
    assert traces(guest) == []
