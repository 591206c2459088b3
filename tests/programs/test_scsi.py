"""SRP and iSER from the second HCA to the kernel's own SCSI target on the first."""

from contextlib import nullcontext

from support.conversation import PORTS
from support.links import Link

MIB = 8
SECONDS = 240
CONFIG = "/sys/kernel/config/target"
STORE = f"{CONFIG}/core/iblock_0/disk"
IQN = "iqn.2003-01.org.example:loom"

ADD_STORE = f"""
modprobe brd rd_nr=1 rd_size={MIB * 1024}
modprobe -a target_core_iblock sd_mod
mkdir -p {STORE}
printf udev_path=/dev/ram0 >{STORE}/control
echo 1 >{STORE}/enable
"""

SRP = f"""
gid=$(cat /sys/class/infiniband/$LOOM_IB_DEV/ports/1/gids/0 | tr -d :)
guid=$(cut -d: -f5- /sys/class/infiniband/$LOOM_IB_DEV2/ports/1/gids/0 | tr -d :)
group={CONFIG}/srpt/0x$gid/0x$gid
acl=$group/acls/0x0000000000000000$guid
modprobe -a ib_srpt ib_srp
mkdir -p $group/lun/lun_0 $acl/lun_0
ln -s {STORE} $group/lun/lun_0/disk
ln -s $group/lun/lun_0 $acl/lun_0/disk
echo 1 >$group/enable
until found=$(ibsrpdm -c -d /dev/infiniband/umad2 | grep $gid); do sleep 1; done
printf %s $found >/sys/class/infiniband_srp/srp-$LOOM_IB_DEV2-1/add_target
"""

# iSER cannot bind its source, so a rule ahead of the local table sends it through the other HCA.
THROUGH_THE_SWITCH = """
ip route add $LOOM_IB_ADDR dev $LOOM_IB_NETDEV2 src $LOOM_IB_ADDR2 table 100
ip rule add pref 10 iif lo lookup 100
ip rule add pref 20 lookup local
ip rule delete pref 0
"""
GROUP = f"{CONFIG}/iscsi/{IQN}/tpgt_1"
ISER = f"""
modprobe -a ib_isert ib_iser
mkdir -p {GROUP}/lun/lun_0 {GROUP}/np/$LOOM_IB_ADDR:$PORT
ln -s {STORE} {GROUP}/lun/lun_0/disk
echo 1 >{GROUP}/np/$LOOM_IB_ADDR:$PORT/iser
echo 0 | tee {GROUP}/attrib/authentication {GROUP}/attrib/demo_mode_write_protect
echo 1 | tee {GROUP}/attrib/generate_node_acls {GROUP}/enable
iscsistart -i {IQN}-client -t {IQN} -g 1 -a $LOOM_IB_ADDR -p $PORT -P iface.transport_name=iser
"""


def check_disk(guest, crosses=True):
    data = "/dev/shm/scsi-data"
    guest.run(f"until [ -b /dev/sda ]; do sleep 0.1; done; head -c {MIB}M /dev/urandom >{data}")
    with Link(guest, "ib").carrying(2 * MIB << 20) if crosses else nullcontext():
        # Small writes travel inside the command, and the target fetches large ones by RDMA READ.
        write = f"dd if={data} of=/dev/sda oflag=direct"
        guest.run(f"{write} bs=4k count=256; {write} bs=1M skip=1 seek=1", SECONDS)
        for disk in ("/dev/ram0", "/dev/sda"):
            guest.run(f"dd if={disk} iflag=direct bs=1M | cmp {data}", SECONDS)


def test_srp_finds_its_target_and_keeps_the_data_and_its_disk_may_outlast_the_module(new_guest):
    guest = new_guest("ib")
    guest.run(ADD_STORE + SRP, SECONDS)
    check_disk(guest)
    guest.run("loom-unload 3</dev/sda", SECONDS)


def test_iser_keeps_the_data(new_guest, kernel):
    """On a kernel without routing rules, such as the debug kernel, both ends share an HCA."""
    guest, crosses = new_guest("ib"), "IP_MULTIPLE_TABLES" in kernel.options()
    script = ADD_STORE + THROUGH_THE_SWITCH * crosses + ISER
    guest.run(script, SECONDS, env={"PORT": str(next(PORTS))})
    check_disk(guest, crosses)
