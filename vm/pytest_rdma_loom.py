"""What pytest loads of rdma-loom's plugin at its start. docs/reference/pytest.md describes it.

Every project in the environment loads this, so the rest waits until a test asks for a cluster.
"""

import importlib
from typing import Any

import pytest

PLUGIN = "rdma_loom.pytest_plugin"


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("rdma-loom").addoption
    add("--loom-kernel", metavar="NAME", help="the nodes' kernel, as rdma-loom's --kernel")
    add("--loom-kdir", metavar="DIR", help="boot the kernel in this build tree")
    add("--loom-no-build", action="store_true", help="use the modules and tools as last built")


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", "cluster(nodes=, link=, ...): describes that fixture")


@pytest.fixture
def cluster(request: "pytest.FixtureRequest", tmp_path_factory: "pytest.TempPathFactory") -> Any:
    """The nodes that the test's `cluster` markers describe. Tests that agree share them."""
    request.config.pluginmanager.import_plugin(PLUGIN)
    return importlib.import_module(PLUGIN).cluster_for(request.node, tmp_path_factory)
