"""What the tests of the launcher and of its installations share."""

import os
import shlex
import subprocess

import pytest
from rdma_loom import host
from support.launcher import PROGRAM, finish


@pytest.fixture(scope="session")
def as_built(pytestconfig):
    """The launcher's options for this test run's kernel and builds."""
    words = ["--no-build", f"--kernel={pytestconfig.option.kernel}"]
    return words + ([f"--kdir={pytestconfig.option.kdir}"] if pytestconfig.option.kdir else [])


@pytest.fixture(scope="session")
def run(as_built):
    return [PROGRAM, "run", *as_built]


@pytest.fixture
def name():
    """For a lasting cluster, which is ended after the test."""
    chosen = f"test-{os.getpid()}"
    yield chosen
    finish([PROGRAM, "down", "--name", chosen])


@pytest.fixture
def with_plugin(as_built):
    """The environment in which another project's pytest has the checkout's plugin."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    options = ["-p", "pytest_rdma_loom", *(f"--loom{word[1:]}" for word in as_built)]
    return env | {"PYTHONPATH": str(host.VM), "PYTEST_ADDOPTS": shlex.join(options)}


@pytest.fixture(scope="session")
def packages():
    """The Debian packages, as "dkms" and "tools". `make deb` fails unless lintian is content."""
    subprocess.run(["make", "-C", host.SOURCE, "deb"], check=True, env=host.environment())
    version = (host.SOURCE / "VERSION").read_text().strip()
    return {
        "dkms": host.BUILD / f"deb/rdma-loom-dkms_{version}_all.deb",
        "tools": host.BUILD / f"deb/rdma-loom-tools_{version}_amd64.deb",
    }
