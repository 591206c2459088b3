"""After everything else, in the guest that the tests shared."""

import pytest
from support.guests import unload

pytestmark = [pytest.mark.last, pytest.mark.needs("ucma")]


def test_the_modules_unload_cleanly(guest):
    if guest.machine.stock:
        pytest.skip("not applicable: the stock modules serve this guest")
    assert "loom_ucma" in guest.loaded_modules()
    unload(guest)
    assert [name for name in guest.loaded_modules() if name.startswith("loom_")] == []
