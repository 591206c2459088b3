"""The Debian packages, built once for the tests that install them."""

import pytest
from rdma_loom import host


@pytest.fixture(scope="session")
def packages():
    """The files, as "dkms" and "tools". `make deb` fails unless lintian is content."""
    host.run(["make", "-C", host.SOURCE, "deb"])
    version = (host.SOURCE / "VERSION").read_text().strip()
    return {
        "dkms": host.BUILD / f"deb/rdma-loom-dkms_{version}_all.deb",
        "tools": host.BUILD / f"deb/rdma-loom-tools_{version}_amd64.deb",
    }
