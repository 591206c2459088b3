"""The DKMS package in a guest, as on a test VM."""

import re

import pytest
from rdma_loom.toolbox import archive, download, tools
from support import iwarp

# depmod would spend minutes on drivers that no guest has.
PREPARE = """
    modules=/lib/modules/$(uname -r)
    cd "$modules"
    mkdir /tmp/modules
    find -L modules.* kernel/drivers/infiniband/core kernel/drivers/net/veth.* kernel/fs/configfs \
        kernel/lib kernel/crypto/crc32c* -type f -exec cp -L --parents -t /tmp/modules {} +
    ln -s "$HEADERS" /tmp/modules/build
    mount -o bind /tmp/modules "$modules"
    depmod
    mkdir -p /var/lib/dpkg
    mount -t tmpfs packages /var/lib/dpkg
"""
# rdma-core's unit has systemd load these at boot.
AS_AT_BOOT = ["modprobe", "-a", "ib_uverbs", "rdma_ucm"]
DPKG = ["dpkg", "--force-depends,bad-path"]
COPYING_MAKE = """#!/bin/sh
for word; do case $word in M=*) cp -r {built}/kernel "${{word#M=}}" ;; esac; done
"""


def build_on_the_host(package, kernel, folder):
    """Run the package's own build command here, and give the guest a `make` that copies that."""
    tools.run(["dpkg-deb", "-x", package, folder / "unpacked"])
    (source,) = folder.glob("unpacked/usr/src/*")
    command = re.search(r'^MAKE\[0\]="(.*)"$', (source / "dkms.conf").read_text(), re.M)[1]
    command = command.replace("${kernel_source_dir}", str(kernel.headers))
    tools.run(["sh", "-c", re.sub(r"M=\S+", f"M={source}", command)])
    (folder / "make").write_text(COPYING_MAKE.format(built=source))
    (folder / "make").chmod(0o755)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["host", "guest"])  # emulated, the second takes an hour
def test_dkms_builds_ours_and_removal_restores_the_stock_modules(
    kernel, packages, new_guest, compiler
):
    if kernel.name != "6.12":
        pytest.skip("not applicable: DKMS is tested with the kernel of the toolbox's release")
    dkms = archive.index(tools.SUITE).builds("dkms")[0].file
    download.fetch([dkms], "dkms")
    guest = new_guest(boot_arguments="slub_debug=-")
    if compiler == "host":
        build_on_the_host(packages["dkms"], kernel, guest.scratch)
    env = {"PATH": f"{guest.scratch}:{guest.env['PATH']}:/usr/sbin", "HEADERS": str(kernel.headers)}
    guest.run(PREPARE, 600, env=env)

    guest.run([*DPKG, "-i", dkms.path, packages["dkms"]], 5400, env=env)
    status = guest.run(["dkms", "status"], 300, env=env).stdout
    assert f"{kernel.release}, x86_64: installed" in status
    guest.run(AS_AT_BOOT)
    guest.run("loom-netdev 0 siw 192.0.2 2001:db8:1 LOOM_SIW")
    guest.run("rdma link add siw0 type siw netdev eth0")
    assert {"loom_ucma", "loom_siw"} <= guest.loaded_modules()
    iwarp.rping(guest, guest, "192.0.2.1")

    guest.run("rmmod loom_siw loom_ucma; modprobe -a siw rdma_ucm loom_ib loom_cm")
    assert {"loom_ucma", "loom_siw", "loom_ib", "loom_cm"} <= guest.loaded_modules()

    guest.run(["loom-unload"])
    guest.run([*DPKG, "-r", "rdma-loom-dkms"], 600, env=env)
    guest.run(AS_AT_BOOT)
    assert not [name for name in guest.loaded_modules() if name.startswith("loom_")]
    guest.run(["rmmod", "rdma_ucm"])
    assert guest.run(["modprobe", "loom_siw"], check=False).status != 0
