"""Tests that go wrong on purpose. test_harness.py runs them, and reads the verdicts."""

import pytest


def plant(guest, fault):
    guest.run(["loom-insmod", "loom_planted", f"fault={fault}"])


def test_warning(guest):
    plant(guest, "warning")


def test_oops(guest):
    plant(guest, "oops")


def test_sound(guest):
    assert "loom_planted" not in guest.loaded_modules()


def test_stock(guest):
    guest.run(["modprobe", "rdma_ucm"])


def test_skip():
    pytest.skip("a tool is missing")


def test_expected_skip():
    pytest.skip("not applicable: an example")


@pytest.mark.parametrize("fault", ["use-after-free", "inversion", "leak"])
def test_debug(new_guest, fault):
    plant(new_guest(), fault)
