"""The verbs that only kernel clients have. The cases are in tests/support/kernel/siw_client."""

import re

import pytest
from rdma_loom.host import SOURCE

CLIENT = SOURCE / "tests/support/kernel/siw_client/client.c"
CASES = re.findall(r'^\t\{ "(\w+)", \1 \},$', CLIENT.read_text(), re.MULTILINE)


@pytest.mark.needs("siw")
@pytest.mark.parametrize("case", CASES)
def test_kernel_verbs(guest, case):
    parameters = [f"address={guest.env['LOOM_SIW_ADDR']}", f"test={case}"]
    loaded = guest.run(["loom-insmod", "loom_siw_client", *parameters], timeout=200, check=False)
    assert loaded.status == 0, guest.run("dmesg | grep loom_siw_client: | tail").stdout
    guest.run(["rmmod", "loom_siw_client"])
