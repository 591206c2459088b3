"""rdma-core's own Python tests. Their runner says OK whatever it skips, so names are compared."""

import compileall
import gzip
import re
from pathlib import Path

from support.links import on
from rdma_loom.toolbox import tools

HERE = Path(__file__).parent
SHIPPED = tools.ROOT / "usr/share/doc/rdma-core/tests"
FOR_ONE_VENDOR = re.compile(r"test_(mlx5|efa|cuda)")
ABOUT_ROCE = "test_addr.AHTest.test_create_ah_roce"
SECONDS = 900


def unpack(folder):
    package = folder / "tests"
    package.mkdir(parents=True, exist_ok=True)
    for path in SHIPPED.glob("*.py*"):
        if not FOR_ONE_VENDOR.match(path.name):
            text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            (package / path.name.removesuffix(".gz")).write_bytes(text)
    compileall.compile_dir(package, quiet=1)


def assert_all_pass(link, names, *options):
    folder = link.guest.scratch / "pyverbs"
    unpack(folder)
    runner = ["python3", HERE / "pyverbs_runner.py", folder, link["ADDR"]]
    output = link.guest.run([*runner, "--dev", link["DEV"], *options, *names], SECONDS).stdout
    cases = re.findall(r"^CASE (\S+) (\w+) (.*)$", output, re.MULTILINE)
    others = [" ".join(case) for case in cases if case[1] != "passed"]
    assert not others, "\n".join(others)
    assert [case[0] for case in cases] == names


def listed(name):
    return [line for line in (HERE / name).read_text().splitlines() if not line.startswith("#")]


@on("siw")
def test_siw_passes_what_the_in_tree_driver_passes(link):
    assert_all_pass(link, listed("pyverbs-siw.txt"), "--gid", "0")


@on("ib")
def test_the_fabric_passes_what_rxe_passes(link):
    names = [name for name in listed("pyverbs-rxe.txt") if name != ABOUT_ROCE]
    assert_all_pass(link, names)
