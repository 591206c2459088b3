"""Options, fixtures and rules for every suite. docs/internals/testing.md describes them."""

import os

import pytest
from support import googletest
from support.guests import Guests
from support.links import link  # noqa: F401
from rdma_loom.build import kernels
from rdma_loom.pytest_plugin import POOL

pytest_plugins = ["pytest_rdma_loom", "rdma_loom.pytest_plugin", "support.retries"]
EXPECTED_SKIP = "not applicable:"


def pytest_addoption(parser):
    parser.addoption("--kernel", default=kernels.DEFAULT, choices=kernels.NAMES)
    parser.addoption("--kdir", help="boot the kernel in this build tree")
    parser.addoption("--stock", action="store_true", help="use the in-tree rdma_ucm and siw")
    parser.addoption("--slow", action="store_true", help="also run the slow tests")
    parser.addoption("--coverage", action="store_true", help="keep each guest's gcov counters")


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    options = config.option
    options.loom_kernel, options.loom_kdir = options.kernel, options.kdir
    options.loom_no_build = True
    config.stash[POOL] = Guests(options)


def pytest_collect_file(file_path, parent):
    if file_path.name.endswith("_test.cpp"):
        return googletest.SourceFile.from_parent(parent, path=file_path)
    return None


def pytest_collection_modifyitems(config, items):
    slow = [item for item in items if item.get_closest_marker("slow")]
    if not config.option.slow:
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]
    items.sort(key=lambda item: bool(item.get_closest_marker("last")))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if EXPECTED_SKIP not in reason:
            rule = f"CI allows only skips that start with {EXPECTED_SKIP!r}."
            report.outcome, report.longrepr = "failed", f"{rule} {reason}"


@pytest.fixture(scope="session", autouse=True)
def _unload_at_the_end(pytestconfig):
    """Whichever tests were chosen, and in each guest of a parallel run."""
    yield
    pytestconfig.stash[POOL].unload_shared()


@pytest.fixture(scope="session")
def kernel(pytestconfig):
    return pytestconfig.stash[POOL].kernel


@pytest.fixture
def guest(request):
    """The guest that tests share, with the set-ups that the test's `needs` marks name."""
    set_ups = (name for mark in request.node.iter_markers("needs") for name in mark.args)
    return request.config.stash[POOL].guest(*set_ups)


@pytest.fixture
def new_guest(pytestconfig):
    """new_guest(*set_ups, **machine) boots a guest for this test alone."""
    return pytestconfig.stash[POOL].new_guest


@pytest.fixture
def new_cluster(pytestconfig):
    """new_cluster(nodes, subnet) boots guests on one subnet for this test alone."""
    return pytestconfig.stash[POOL].new_cluster


@pytest.fixture
def guest_pair(pytestconfig):
    """guest_pair(*set_ups, second_stock=False) gives the two guests of a shared cluster."""
    return pytestconfig.stash[POOL].pair
