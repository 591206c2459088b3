"""NVMe over fabrics, with the kernel's own host and target."""

import re

import pytest
from support.conversation import PORTS
from support.links import on

NQN = "nqn.2014-08.org.example:loom"
HOST_ID = "6c6f6f6d-0000-4000-8000-000000000001"
MIB = 64
SECONDS = 240

TARGET = f"""
modprobe -a nvmet-rdma nvme-rdma
mountpoint -q /sys/kernel/config || mount -t configfs config /sys/kernel/config
truncate -s {MIB}M /dev/shm/nvme-disk
cd /sys/kernel/config/nvmet
mkdir subsystems/{NQN} subsystems/{NQN}/namespaces/1 ports/1
echo 1 >subsystems/{NQN}/attr_allow_any_host
printf /dev/shm/nvme-disk >subsystems/{NQN}/namespaces/1/device_path
echo 1 >subsystems/{NQN}/namespaces/1/buffered_io
echo 1 >subsystems/{NQN}/namespaces/1/enable
echo rdma >ports/1/addr_trtype
echo ipv4 >ports/1/addr_adrfam
echo "$ADDRESS" >ports/1/addr_traddr
echo "$PORT" >ports/1/addr_trsvcid
ln -s "$PWD/subsystems/{NQN}" ports/1/subsystems/
"""

CONNECT = f"""
nvme connect --transport rdma --traddr "$ADDRESS" --trsvcid "$PORT" --nqn {NQN} \
    --hostnqn nqn.2014-08.org.nvmexpress:uuid:{HOST_ID} --hostid {HOST_ID} \
    --nr-io-queues 2 --queue-size 32 --keep-alive-tmo 120
until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
"""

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
    link.guest.run(TARGET, SECONDS, env=env)
    try:
        link.guest.run(CONNECT, SECONDS, env=env)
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
