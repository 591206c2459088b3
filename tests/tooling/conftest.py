"""What the tests of the launcher and of its installations share."""

import pytest
from rdma_loom import host


@pytest.fixture
def as_built(pytestconfig):
    """The launcher's options for this test run's kernel and builds."""
    words = ["--no-build", "--kernel", pytestconfig.option.kernel]
    return words + (["--kdir", pytestconfig.option.kdir] if pytestconfig.option.kdir else [])


@pytest.fixture(scope="session")
def packages():
    """The files, as "dkms" and "tools". `make deb` fails unless lintian is content."""
    host.run(["make", "-C", host.SOURCE, "deb"])
    version = (host.SOURCE / "VERSION").read_text().strip()
    return {
        "dkms": host.BUILD / f"deb/rdma-loom-dkms_{version}_all.deb",
        "tools": host.BUILD / f"deb/rdma-loom-tools_{version}_amd64.deb",
    }
