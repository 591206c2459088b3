"""The DKMS package in a guest, as on a test VM. Under emulation its build takes many minutes."""

import pytest
from support import iwarp
from rdma_loom import host

# depmod would spend minutes on drivers that no guest has.
PREPARE = """
    modules=/lib/modules/$(uname -r)
    cd "$modules"
    mkdir /tmp/modules
    cp -RL --parents modules.* kernel/drivers/infiniband/core kernel/drivers/net/veth.* \
        kernel/fs/configfs kernel/lib/libcrc32c.* kernel/crypto/crc32c* /tmp/modules
    ln -s "$HEADERS" /tmp/modules/build
    mount -o bind /tmp/modules "$modules"
    mount -t tmpfs rules /etc/modprobe.d
    depmod
"""
# rdma-core's unit gives such a list to systemd at boot. Without systemd, modprobe stands in.
AS_AT_BOOT = """
    loader=/lib/systemd/systemd-modules-load
    printf 'ib_uverbs\\nrdma_ucm\\n' >/tmp/rdma.conf
    if [ -x $loader ]; then $loader /tmp/rdma.conf; else xargs modprobe -a </tmp/rdma.conf; fi
"""


@pytest.fixture
def packaged_kernel(kernel):
    if kernel.name not in ("6.1", "6.12"):
        pytest.skip("not applicable: DKMS needs a packaged kernel's headers")
    return kernel


@pytest.mark.slow
def test_dkms_builds_ours_and_removal_restores_the_stock_modules(
    packaged_kernel, packages, new_guest, tmp_path
):
    host.run(["apt-get", "download", "dkms"], cwd=tmp_path)
    guest = new_guest(boot_arguments="slub_debug=-")
    guest.run(PREPARE, 600, env={"HEADERS": str(packaged_kernel.headers)})

    guest.run(["dpkg", "--force-depends", "-i", *tmp_path.glob("*.deb"), packages["dkms"]], 5400)
    assert f"{packaged_kernel.release}, x86_64: installed" in guest.run(["dkms", "status"]).stdout
    guest.run(AS_AT_BOOT)
    guest.run("loom-netdev 0 192.0.2.1 2001:db8:1::1; rdma link add siw0 type siw netdev eth0")
    assert {"loom_ucma", "loom_siw"} <= guest.loaded_modules()
    iwarp.rping(guest, guest, "192.0.2.1")

    guest.run("rmmod loom_siw loom_ucma; modprobe -a siw rdma_ucm loom_ib loom_cm")
    assert {"loom_ucma", "loom_siw", "loom_ib", "loom_cm"} <= guest.loaded_modules()

    guest.run("loom-unload; dpkg --force-depends -r rdma-loom-dkms", 600)
    guest.run(AS_AT_BOOT)
    assert not [name for name in guest.loaded_modules() if name.startswith("loom_")]
    guest.run(["rmmod", "rdma_ucm"])
    assert guest.run(["modprobe", "loom_siw"], check=False).status != 0
