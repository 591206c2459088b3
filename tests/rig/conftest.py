"""What the tests of the launcher's command line share."""

import pytest


@pytest.fixture
def as_built(pytestconfig):
    """The launcher's options for this test run's kernel and builds."""
    words = ["--no-build", "--kernel", pytestconfig.option.kernel]
    return words + (["--kdir", pytestconfig.option.kdir] if pytestconfig.option.kdir else [])
