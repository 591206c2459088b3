"""Our parsers under libFuzzer, on the host: a short seeded run, or LOOM_FUZZ_SECONDS each."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from rdma_loom import host
from rdma_loom.build import userspace

HERE = Path(__file__).parent
FUZZERS = sorted(path.stem for path in HERE.glob("*_fuzzer.c*"))
SEEDED_RUNS = 20_000


@pytest.mark.parametrize("name", FUZZERS)
def test_no_input_breaks_the_parser(name, tmp_path):
    findings = host.BUILD / "fuzz" / name
    options = [f"-artifact_prefix={findings}/", "-timeout=20"]
    if seconds := os.environ.get("LOOM_FUZZ_SECONDS"):
        corpus = findings / "corpus"
        options.append(f"-max_total_time={int(seconds)}")
    else:
        corpus = tmp_path
        options += ["-seed=1", f"-runs={SEEDED_RUNS}"]
    for folder in (findings, corpus):
        folder.mkdir(parents=True, exist_ok=True)
    kept = [folder for folder in (HERE / "inputs" / name,) if folder.is_dir()]

    program = userspace.TEST_PROGRAMS / name
    done = subprocess.run([program, *options, corpus, *kept], capture_output=True)
    log = host.printable(done.stderr)
    assert done.returncode == 0, host.tail(log, 60)
    assert int(re.search(r"DONE +cov: (\d+)", log)[1]) > 10, "the parser was not reached"
    print(host.tail(log, 1))
