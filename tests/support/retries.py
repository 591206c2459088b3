"""A pytest plugin that counts each retry, in the summary and as a JUnit property `retry`.

A retry is only for a race in someone else's program, which the caller has recognised.

PYTEST_DONT_REWRITE: the harness imports this before pytest registers it.
"""

from collections import Counter
from collections.abc import Iterator

import pytest

PROPERTY = "retry"
_unreported: list[str] = []


def count(race: str) -> None:
    """Put a retry down to the test that is running."""
    _unreported.append(race)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Iterator[None]:
    # A report carries its test's properties, also from a worker of a parallel run.
    item.user_properties += [(PROPERTY, race) for race in _unreported]
    _unreported.clear()
    yield


def pytest_terminal_summary(terminalreporter) -> None:
    retries = Counter(
        (report.nodeid, race)
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"
        for name, race in report.user_properties
        if name == PROPERTY
    )
    terminalreporter.section(f"retries for a peer's race: {retries.total()}", yellow=bool(retries))
    for (test, race), times in retries.items():
        terminalreporter.line(f"{times} in {test}: {race}")
