"""NFS over RDMA, with the kernel's own client and server."""

import re

import pytest
from support.links import on
from support.storage import EXPORT, MOUNT, NFS_SERVE

SECONDS = 240
# On both sides of the limit for inline data, of a page, and of the largest RPC.
SIZES = (1, 900, 4096, 4097, 70_001, 1 << 20, (16 << 20) + 3)

STOP = f"""
! mountpoint -q {MOUNT} || umount {MOUNT}
rpc.nfsd 0
exportfs -ua
exportfs -f
umount /proc/fs/nfsd /var/lib/nfs {EXPORT}
rm -rf {EXPORT} {MOUNT} /dev/shm/nfs-files
"""


@pytest.fixture
def server(link):
    try:
        link.guest.run(NFS_SERVE, SECONDS, env={"ADDRESS": link["ADDR"]})
        with link.guest.start(["rpc.mountd", "--foreground", "-N", "2", "-N", "3"]):
            yield link["ADDR"]
    finally:
        link.guest.run(STOP, SECONDS)


@on("siw", "ib")
def test_files_are_written_and_read_back(link, server):
    guest, files = link.guest, f"/dev/shm/nfs-{link.kind}"
    # Without a helper, which would be the host's if it has one.
    options = f"vers=4.1,proto=rdma,port=20049,addr={server},clientaddr={server}"
    mount = ["mount", "--internal-only", "-t", "nfs4", "-o", options, f"{server}:/", MOUNT]
    guest.run(["mkdir", files])
    guest.run("\n".join(f"head -c {size} /dev/urandom >{files}/{size}" for size in SIZES), SECONDS)

    guest.run(mount, SECONDS)
    guest.run(f"cp {files}/* {MOUNT}; umount {MOUNT}; diff -r {files} {EXPORT}", SECONDS)
    # A new mount has nothing cached.
    guest.run(mount, SECONDS)
    guest.run(["diff", "-r", files, MOUNT], SECONDS)

    statistics = guest.run(["cat", "/proc/self/mountstats"]).stdout
    assert re.search(r"xprt:\s+rdma ", statistics)
    assert int(re.search(r"\sREAD: (?:\d+ ){4}(\d+)", statistics)[1]) > sum(SIZES)
    queue_pairs = guest.run(["rdma", "resource", "show", "qp", "link", link["DEV"]]).stdout
    assert len(re.findall(r"state RTS .*comm \[", queue_pairs)) >= 2, queue_pairs
