"""Options, fixtures and rules for every suite. docs/internals/testing.md describes them."""

import os

import pytest
from support import googletest
from support.guests import Guests
from support.links import link  # noqa: F401
from rdma_loom.build import kernels
from rdma_loom.host import LoomError

pytest_plugins = ["support.retries"]
EXPECTED_SKIP = "not applicable:"
GUESTS = pytest.StashKey[Guests]()


def pytest_addoption(parser):
    parser.addoption("--kernel", default=kernels.DEFAULT, choices=kernels.NAMES)
    parser.addoption("--kdir", help="boot the kernel in this build tree")
    parser.addoption("--stock", action="store_true", help="use the in-tree rdma_ucm and siw")
    parser.addoption("--slow", action="store_true", help="also run the slow tests")
    parser.addoption("--coverage", action="store_true", help="keep each guest's gcov counters")


def pytest_configure(config):
    config.stash[GUESTS] = Guests(config.option)


def pytest_unconfigure(config):
    config.stash[GUESTS].close()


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
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(LoomError):
        report.longrepr = f"{_place_in_test(item, call.excinfo)}{call.excinfo.value}"

    guests = item.config.stash[GUESTS]
    if call.when == "teardown":
        faults = guests.end_test()
    elif call.when == "call" or not report.passed:
        faults = guests.judge(report)
    else:
        faults = []

    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if EXPECTED_SKIP not in reason:
            faults.append(f"CI allows only skips that start with {EXPECTED_SKIP!r}. {reason}")
    if faults:
        earlier = [report.longreprtext] if report.failed else []
        report.outcome, report.longrepr = "failed", "\n\n".join(faults + earlier)


def _place_in_test(item, excinfo):
    lines = [entry.lineno + 1 for entry in excinfo.traceback if entry.path == item.path]
    return f"{item.path.name}:{lines[-1]}: " if lines else ""


@pytest.fixture(scope="session", autouse=True)
def _unload_at_the_end(pytestconfig):
    """Whichever tests were chosen, and in each guest of a parallel run."""
    yield
    pytestconfig.stash[GUESTS].unload_shared()


@pytest.fixture(scope="session")
def kernel(pytestconfig):
    return pytestconfig.stash[GUESTS].kernel


@pytest.fixture
def guest(request):
    """The guest that tests share, with the set-ups that the test's `needs` marks name."""
    shared = request.config.stash[GUESTS].shared()
    shared.need(*(name for mark in request.node.iter_markers("needs") for name in mark.args))
    return shared


@pytest.fixture
def new_guest(pytestconfig):
    """new_guest(*set_ups, **machine) boots a guest for this test alone."""
    return pytestconfig.stash[GUESTS].private


@pytest.fixture
def guest_pair(pytestconfig):
    """guest_pair(*set_ups, second_stock=False) gives two guests that are joined by cables.

    Tests in a row that ask for the same pair share it.
    """
    return pytestconfig.stash[GUESTS].pair
