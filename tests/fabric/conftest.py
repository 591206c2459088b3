"""Here loom-fabric runs under ASan and UBSan, also when it serves real guests."""

import functools

import pytest
from rdma_loom.cli import options
from rdma_loom.cluster.fabric import Subnet
from support.fabric import CHECKED


@pytest.fixture(autouse=True)
def _checked_fabric(monkeypatch):
    monkeypatch.setattr(options, "Subnet", functools.partial(Subnet, program=CHECKED))
