"""Invalidation in the middle of another QP's copy. The client is tests/support/kernel/ib_fence."""

import pytest

CASES = {
    "target_of_a_write": [],
    "source_of_a_write": ["local=1"],
    "source_of_a_read": ["read=1"],
    "target_of_a_read": ["read=1", "local=1"],
    "registered_anew": ["reregister=1"],
}


@pytest.mark.needs("ib")
@pytest.mark.parametrize("case", CASES)
def test_a_region_that_is_taken_away_is_left_alone(guest, case):
    parameters = [f"device={guest.env['LOOM_IB_DEV']}", *CASES[case]]
    loaded = guest.run(["loom-insmod", "loom_ib_fence", *parameters], timeout=200, check=False)
    assert loaded.status == 0, guest.run("dmesg | grep loom_ib_fence: | tail -1").stdout
    guest.run(["rmmod", "loom_ib_fence"])
