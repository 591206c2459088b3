"""loom_ucma beside the stock module, and its fault control against an unmodified program."""

import re

import pytest
from support.conversation import serve

ALLOW_FAULTS = "/sys/module/loom_ucma/parameters/allow_faults"


@pytest.fixture(autouse=True)
def ours_only(pytestconfig):
    if pytestconfig.option.stock:
        pytest.skip("not applicable: this is about loom_ucma itself")


@pytest.mark.needs("roce")
def test_rping_meets_an_injected_device_removal(guest):
    server = serve(guest, ["rping", "-s", "-a", guest.env["LOOM_ROCE_ADDR"], "-p", 7479], 7479)
    # Some files, such as those of the shell's own listing, are gone before grep opens them.
    listing = guest.run("grep -s cm_id /proc/[0-9]*/fdinfo/*", check=False).stdout
    handle = re.search(r"cm_id:\t(\d+) local=\S+:7479$", listing, re.M)[1]
    guest.run(f"echo 1 >{ALLOW_FAULTS}")
    try:
        guest.run(["loom-inject", handle, "DEVICE_REMOVAL"])
    finally:
        guest.run(f"echo 0 >{ALLOW_FAULTS}")
    server.wait_for_output("cma detected device removal")


@pytest.mark.needs("ucma")
def test_it_names_the_cure_when_the_stock_module_is_in_the_way(guest):
    guest.run("rmmod loom_ucma && modprobe rdma_ucm")
    try:
        refused = guest.run(["loom-insmod", "loom_ucma"], check=False)
        log = guest.run("dmesg | tail -5").stdout
    finally:
        guest.run("rmmod rdma_ucm && loom-insmod loom_ucma")
    assert refused.status != 0
    assert "run `rmmod rdma_ucm`" in log
    assert guest.read("/sys/class/misc/rdma_cm/abi_version").strip() == "4"
