"""The verbs that only kernel clients have. The cases are in tests/support/kernel/siw_client."""

import re

import pytest
from rdma_loom.host import SOURCE

CLIENT = SOURCE / "tests/support/kernel/siw_client/client.c"
CASES = re.findall(r'^\t\{ "(\w+)", \1 \},$', CLIENT.read_text(), re.MULTILINE)


def run_case(guest, address, case):
    parameters = [f"address={address}", f"test={case}"]
    loaded = guest.run(["loom-insmod", "loom_siw_client", *parameters], timeout=200, check=False)
    assert loaded.status == 0, guest.run("dmesg | grep loom_siw_client: | tail").stdout
    guest.run(["rmmod", "loom_siw_client"])


@pytest.mark.needs("siw")
@pytest.mark.parametrize("case", CASES)
def test_kernel_verbs(guest, case):
    run_case(guest, guest.env["LOOM_SIW_ADDR"], case)


@pytest.mark.needs("ib")
@pytest.mark.parametrize("case", ["register_twice", "invalidate_wrong_key", "invalidate_twice"])
def test_the_fabric_has_the_same_rules_for_regions(guest, case):
    run_case(guest, guest.env["LOOM_IB_ADDR"], case)
