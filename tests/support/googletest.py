"""Each case of a *_test.cpp file as a pytest test that runs it in the shared guest."""

import functools
import json
import re
import tempfile
from pathlib import Path

import pytest
from rdma_loom import host
from rdma_loom.build import userspace

SECONDS = 240
SLOW_SECONDS = 3600


@functools.cache
def cases_of(program):
    """(source file, line, name) of each case. Listing runs no test, so the host can do it."""
    with tempfile.NamedTemporaryFile() as listing:
        host.run([program, "--gtest_list_tests", f"--gtest_output=json:{listing.name}"])
        suites = json.loads(Path(listing.name).read_text())["testsuites"]
    return [
        (Path(case["file"]).resolve(), case["line"], f"{suite['name']}.{case['name']}")
        for suite in suites
        for case in suite["testsuite"]
    ]


def run_case(guest, program, name, seconds=SECONDS):
    result = guest.run([program, f"--gtest_filter={name}"], seconds, check=False)
    output = host.printable(result.output.encode())
    if result.status == 0 and "[  SKIPPED ]" in output:
        reason = re.search(r": Skipped\n(.*)", output)
        pytest.skip(reason[1] if reason else "no reason given")
    if result.status != 0 or "[  PASSED  ] 1 test." not in output:
        pytest.fail(f"{host.tail(output, 200)}\nexit status {result.status}", pytrace=False)
    print(output)


class Case(pytest.Function):
    line = 0

    def reportinfo(self):
        return self.path, self.line - 1, self.name


class SourceFile(pytest.Module):
    def _getobj(self):
        """There is no Python module behind this file."""
        return type(pytest)(self.path.stem)

    def collect(self):
        folders = self.path.parent.resolve().relative_to(host.SOURCE / "tests").parts
        program = userspace.TEST_PROGRAMS / "_".join([*folders, "test"])
        why_not = program.with_suffix(".skip")
        if why_not.exists():
            skipped = Case.from_parent(self, name="all", callobj=lambda: None)
            skipped.add_marker(pytest.mark.skip(why_not.read_text()))
            yield skipped
            return
        if not program.exists():
            raise self.CollectError(f"{program} has not been built. Run `make build`.")
        for source, line, name in cases_of(program):
            if source == self.path.resolve():
                yield self.case(program, line, name)

    def case(self, program, line, name):
        slow = bool(re.search(r"(^|/)Slow\w*[./]", name))

        def test(guest):
            run_case(guest, program, name, SLOW_SECONDS if slow else SECONDS)

        case = Case.from_parent(self, name=name, callobj=test)
        case.line = line
        case.add_marker(pytest.mark.needs(*host.declared_needs(self.path)))
        if slow:
            case.add_marker(pytest.mark.slow)
        return case
