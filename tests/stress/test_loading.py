"""Each allocation of each module's load can fail. The cases are in loading.cpp."""

import pytest
from support.googletest import cases_of, run_case
from rdma_loom.build import userspace

PROGRAM = userspace.TEST_PROGRAMS / "stress_test"


def test_each_allocation_of_a_load_can_fail(new_guest, kernel):
    if "FAULT_INJECTION_STACKTRACE_FILTER" not in kernel.options():
        pytest.skip("not applicable: this kernel has no fault injection with a stack filter")
    guest = new_guest()
    # Short MAD queues make a device quick to add.
    guest.run("modprobe ib_core recv_queue_size=64; modprobe -a ib_uverbs rdma_cm")
    cases = [name for source, _, name in cases_of(PROGRAM) if source.name == "loading.cpp"]
    assert cases
    for case in cases:
        run_case(guest, PROGRAM, case)
