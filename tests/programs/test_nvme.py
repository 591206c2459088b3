"""NVMe over fabrics, with the kernel's own host and target."""

import re

import pytest
from support.conversation import PORTS
from support.links import on
from support.storage import MIB, NQN, NVME_CONNECT, NVME_TARGET

SECONDS = 240

REMOVE = f"""
nvme disconnect --nqn {NQN}
cd /sys/kernel/config/nvmet
rm ports/1/subsystems/{NQN} /dev/shm/nvme-*
rmdir ports/1 subsystems/{NQN}/namespaces/1 subsystems/{NQN}
modprobe -r nvme-rdma nvmet-rdma
"""


@pytest.fixture
def disk(link):
    env = {"ADDRESS": link["ADDR"], "PORT": str(next(PORTS))}
    link.guest.run(NVME_TARGET, SECONDS, env=env)
    try:
        link.guest.run(NVME_CONNECT, SECONDS, env=env)
        yield "/dev/nvme0n1"
    finally:
        link.guest.run(REMOVE, SECONDS)


def connections(link):
    """The rdma_cm ids of the host's queues on this link."""
    listing = link.guest.run(["rdma", "resource", "show", "cm_id", "link", link["DEV"]]).stdout
    return set(re.findall(r"cm-idn (\d+) .*state CONNECT .*\[nvme_rdma\]", listing))


@on("siw", "ib")
def test_data_survives_a_controller_reset_in_mid_write(link, disk):
    guest, data = link.guest, "/dev/shm/nvme-data"
    guest.run(f"head -c {MIB}M /dev/urandom >{data}", SECONDS)
    before = connections(link)
    assert len(before) == 3  # the admin queue and two for I/O

    # Small writes travel inside the command, and the target fetches large ones by RDMA READ.
    write = f"dd if={data} of={disk} oflag=direct"
    guest.run(f"{write} bs=4k count=256", SECONDS)
    # The writer goes round until it is told to stop, so that the reset is sure to meet it.
    rounds = f"until [ -e /dev/shm/nvme-stop ]; do echo on; {write} bs=1M skip=1 seek=1; done"
    with guest.start(rounds) as writer:
        writer.wait_for_output("on")
        guest.run("nvme reset /dev/nvme0; touch /dev/shm/nvme-stop", SECONDS)
        writer.wait(SECONDS)

    after = connections(link)
    assert len(after) == 3 and not after & before
    guest.run(["cmp", data, "/dev/shm/nvme-disk"], SECONDS)
    guest.run(f"dd if={disk} iflag=direct bs=1M | cmp {data}", SECONDS)
