"""The pytest plugin behind the `cluster` fixture of vm/pytest_rdma_loom.py.

PYTEST_DONT_REWRITE: it has no assertion to explain, and a conftest may import it first.
"""

import shutil
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..build import kernels
from ..cluster.cluster import Cluster
from ..host import LoomError
from . import marker
from .pool import Pool

POOL = pytest.StashKey[Pool]()
_CAPTURES = pytest.StashKey[tuple[Cluster, Path]]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash.setdefault(POOL, Pool())


def pytest_unconfigure(config: pytest.Config) -> None:
    if POOL in config.stash:
        config.stash[POOL].close()


def cluster_for(item: pytest.Item, tmp_path_factory: pytest.TempPathFactory) -> Cluster:
    config, keywords = item.config, dict[str, Any]()
    for mark in reversed(list(item.iter_markers("cluster"))):
        if mark.args:
            raise LoomError("the cluster marker takes only keywords, such as nodes=2.")
        keywords |= mark.kwargs
    words = list(marker.words(keywords))
    kernel = [f"--kernel={config.option.loom_kernel or kernels.DEFAULT}"]
    kernel += ["--no-build"] * config.option.loom_no_build
    kernel += [f"--kdir={config.option.loom_kdir}"] if config.option.loom_kdir else []
    folders = config.invocation_params.dir.resolve(), tmp_path_factory.getbasetemp()
    nodes = config.stash[POOL].shared(tuple(words), lambda: marker.plan(words + kernel, *folders))
    config.option.loom_no_build = True  # once is enough

    if nodes.plan.captured:
        folder = tmp_path_factory.mktemp("captures")
        item.stash[_CAPTURES] = nodes, folder
        nodes.each(lambda node: node.start_capture((folder / f"{node.name}.pcap").open("ab")))
    return nodes


def _attach_captures(item: pytest.Item, report: pytest.TestReport) -> None:
    nodes, folder = item.stash[_CAPTURES]
    del item.stash[_CAPTURES]
    lines = []
    try:
        nodes.each(lambda node: node.end_capture())
    except LoomError as error:
        lines.append(str(error))
    for file in sorted(folder.iterdir()):
        lines.append(str(file))
        item.user_properties.append(("capture", str(file)))
    report.sections.append(("captures", "\n".join(lines)))


def _place_in_test(item: pytest.Item, error: pytest.ExceptionInfo[BaseException]) -> str:
    lines = [entry.lineno + 1 for entry in error.traceback if entry.path == item.path]
    return f"{item.path.name}:{lines[-1]}: " if lines else ""


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(LoomError) and report.failed:
        report.longrepr = f"{_place_in_test(item, call.excinfo)}{call.excinfo.value}"

    pool = item.config.stash[POOL]
    if call.when == "teardown":
        faults = pool.end_test()
    else:
        faults = pool.judge(report) if call.when == "call" or not report.passed else []
    if faults:
        earlier = [report.longreprtext] if report.failed else []
        report.outcome, report.longrepr = "failed", "\n\n".join(faults + earlier)
        vars(report).pop("wasxfail", None)  # with it, pytest would not count the failure

    if _CAPTURES in item.stash and report.failed:
        _attach_captures(item, report)
    elif _CAPTURES in item.stash and call.when == "teardown":
        shutil.rmtree(item.stash[_CAPTURES][1])
