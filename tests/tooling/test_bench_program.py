"""loom-bench, for its checks and not for its timings."""

import pytest

pytestmark = pytest.mark.needs("siw")


def loom_bench(guest, *words):
    return guest.run(["loom-bench", "--server", guest.env["LOOM_SIW_ADDR"], *words], 180, False)


def test_each_kind_of_workload_gives_its_samples(guest):
    names = ["write-64k", "read-4k", "send-64", "write-list-4k"]
    names += ["send-mixed", "send-64-after-1m", "send-trip", "connect"]
    result = loom_bench(guest, "--wire", "lo", "--samples", 2, "--sample-ms", 1, *names)
    assert result.status == 0, result
    rows = [line.split() for line in result.stdout.splitlines()]
    assert [(row[0], len(row)) for row in rows] == [(name, 3) for name in names]


def test_bytes_that_take_another_path_are_no_result(guest):
    result = loom_bench(guest, "--wire", guest.env["LOOM_SIW_NETDEV"], "write-64k")
    assert (result.status, result.stdout) == (1, "")
    assert "write-64k: the data did not cross" in result.stderr
