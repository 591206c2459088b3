"""loom_ib as a module: its layers, and its life beside the rxe whose provider it uses."""

import re

import pytest
from rdma_loom import host
from rdma_loom.build import modules
from rdma_loom.toolbox import tools

LAYERS = ["subnet", "link", "transport", "verbs"]


def test_each_file_calls_only_those_below_it(kernel):
    folder = modules.folder(kernel) / "kernel/ib"
    objects = [folder / name for name in (folder / "loom_ib.mod").read_text().split()]
    ours = [path for path in objects if not re.match("common_|mem_", path.name)]
    assert len(ours) == len(list((host.SOURCE / "kernel/ib").rglob("*.c")))
    layers = [LAYERS.index(path.parent.name) for path in ours if path.parent != folder]
    assert layers == sorted(layers)

    def symbols(option, path):
        return set(tools.run(["nm", "-gj", option, path]).split())

    above = set()
    for path in reversed(ours):
        assert not symbols("-u", path) & above, path
        above |= symbols("-U", path)


@pytest.mark.parametrize("rxe_first", [True, False], ids=["rxe_first", "rxe_second"])
def test_rxe_cannot_be_unloaded_from_under_the_hcas(new_guest, rxe_first):
    guest = new_guest()
    steps = ["modprobe rdma_rxe", "modprobe ib_uverbs; loom-insmod loom_ib"]
    guest.run("; ".join(steps if rxe_first else reversed(steps)))
    assert "in use" in guest.run(["rmmod", "rdma_rxe"], check=False).stderr
    assert guest.run(["ibv_devinfo", "-d", "loomib1"]).stdout.count("InfiniBand") == 2
    guest.run("rmmod loom_ib; rmmod rdma_rxe")
