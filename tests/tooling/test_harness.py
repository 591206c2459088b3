"""The harness fails the tests that it should, says why, and goes on."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rdma_loom import host


def verdicts_of(config, folder, selection):
    """Run some planted cases, and return the complaint about each from the JUnit report."""
    report = folder / "junit.xml"
    options = ["--kernel", config.option.kernel, "-k", selection, f"--junitxml={report}"]
    options += [f"--kdir={config.option.kdir}"] if config.option.kdir else []
    cases = Path(__file__).with_name("planted_cases.py")
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST")}
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", cases, *options]
    env |= {"CI": "true", "LOOM_LOGS": str(folder)}
    done = subprocess.run(command, cwd=host.SOURCE, env=env, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    verdicts = {}
    for case in ElementTree.parse(report).iter("testcase"):
        found = [part.text for part in case if part.tag in ("failure", "error")]
        verdicts[case.get("name")] = verdicts.get(case.get("name"), "") + "".join(found)
    return verdicts


def test_each_kind_of_fault_fails_its_own_test_and_no_other(pytestconfig, tmp_path):
    verdicts = verdicts_of(pytestconfig, tmp_path, "not test_debug")

    assert "WARNING:" in verdicts["test_warning"]
    assert "kernel panicked" in verdicts["test_oops"]
    assert re.search("NULL pointer dereference|null-ptr-deref", verdicts["test_oops"])
    assert verdicts["test_sound"] == ""
    assert "The stock rdma_ucm served this test" in verdicts["test_stock"]
    assert "a tool is missing" in verdicts["test_skip"]
    assert verdicts["test_expected_skip"] == ""

    source = (host.SOURCE / "tests/support/kernel/planted/planted.c").read_text().splitlines()
    line = re.search(r"RIP: .* tests/support/kernel/planted/\S+:(\d+)", verdicts["test_oops"])
    assert line, verdicts["test_oops"]
    assert "WRITE_ONCE(*READ_ONCE(stray), 1)" in source[int(line[1]) - 1]


def test_the_debug_kernel_catches_planted_bugs(pytestconfig, tmp_path, kernel):
    if not {"KASAN", "PROVE_LOCKING", "DEBUG_KMEMLEAK"} <= kernel.options().keys():
        pytest.skip("not applicable: this is not the debug kernel")
    verdicts = verdicts_of(pytestconfig, tmp_path, "test_debug")

    assert "KASAN: slab-use-after-free" in verdicts["test_debug[use-after-free]"]
    assert "possible circular locking dependency" in verdicts["test_debug[inversion]"]
    assert "unreferenced object" in verdicts["test_debug[leak]"]
