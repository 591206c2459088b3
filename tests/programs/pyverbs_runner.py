"""Runs rdma-core's Python tests in a guest, and prints the outcome and the name of each.

Usage: pyverbs_runner.py FOLDER ADDRESS [OPTION...] [CASE...]
FOLDER holds their package `tests`, and the options are theirs. The default is all cases.
"""

import importlib
import random
import sys
import unittest
from pathlib import Path


def outcome_of(result):
    for _, trace in result.errors + result.failures:
        return "failed", trace.strip().splitlines()[-1]
    for _, reason in result.skipped:
        return "skipped", reason
    return "passed", ""


def cases(suite):
    for member in suite:
        yield from cases(member) if isinstance(member, unittest.TestSuite) else [member]


def adapt(address):
    """Keep cases from being skipped for reasons that say nothing about the driver."""

    # They seek the IP address through the device's parent in sysfs; a software device has none.
    def use_address(case, device, port, gid_index):
        case.args.append([device, port, gid_index, address, None])

    importlib.import_module("tests.base").RDMATestCase._get_ip_mac = use_address

    # By chance they add an empty set of creation flags, which only some providers can pass on.
    pd_only = importlib.import_module("pyverbs.enums").IBV_QP_INIT_ATTR_PD.value
    importlib.import_module("tests.utils").random_qp_create_mask = lambda *_: pd_only


def main():
    folder, address = Path(sys.argv.pop(1)), sys.argv.pop(1)
    sys.path[:0] = [str(folder), str(folder / "tests")]
    importlib.import_module("args_parser").parser.parse_args()
    adapt(address)
    names = [f"tests.{name}" for name in sys.argv[1:]] or ["tests"]
    for case in cases(unittest.defaultTestLoader.loadTestsFromNames(names)):
        random.seed(case.id())
        result = unittest.TestResult()
        unittest.TestSuite([case]).run(result)
        print("\nCASE", case.id().removeprefix("tests."), *outcome_of(result), flush=True)


if __name__ == "__main__":
    main()
