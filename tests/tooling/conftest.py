"""What the tests of the launcher and of its installations share."""

import subprocess

import pytest
from rdma_loom import host
from support.launcher import PROGRAM


@pytest.fixture(scope="session")
def as_built(pytestconfig):
    """The launcher's options for this test run's kernel and builds."""
    words = ["--no-build", "--kernel", pytestconfig.option.kernel]
    return words + (["--kdir", pytestconfig.option.kdir] if pytestconfig.option.kdir else [])


@pytest.fixture(scope="session")
def run(as_built):
    return [PROGRAM, "run", *as_built]


@pytest.fixture(scope="session")
def packages():
    """The Debian packages, as "dkms" and "tools". `make deb` fails unless lintian is content."""
    subprocess.run(["make", "-C", host.SOURCE, "deb"], check=True, env=host.environment())
    version = (host.SOURCE / "VERSION").read_text().strip()
    return {
        "dkms": host.BUILD / f"deb/rdma-loom-dkms_{version}_all.deb",
        "tools": host.BUILD / f"deb/rdma-loom-tools_{version}_amd64.deb",
    }
