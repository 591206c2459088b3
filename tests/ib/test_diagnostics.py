"""Stock OpenSM and infiniband-diags on the software fabric."""

import re

import pytest
from rdma_loom.host import VM

pytestmark = pytest.mark.needs("ib")

ROOM = "/sys/kernel/config/loom_ib"
SWITCH_GUID = 0x064C4F4D0000FF00
PORTS = [(hca, port) for hca in (0, 1) for port in (1, 2)]


def port_guid(hca, port):
    return 0x064C4F4D00000000 | (hca + 1) << 8 | port


def port_file(guest, hca, port, name):
    return guest.read(f"/sys/class/infiniband/loomib{hca}/ports/{port}/{name}").strip()


def lid(guest, hca, port):
    return int(port_file(guest, hca, port, "lid"), 16)


def fields(guest, command):
    """The `Name:....value` lines that the diagnostics print."""
    return dict(re.findall(r"^\s*([\w ]+):[. ]*(.*)$", guest.run(command).stdout, re.MULTILINE))


def switch_lid(guest):
    return int(fields(guest, "smpquery -D portinfo 0,1 0")["Lid"])


def until(guest, condition):
    guest.run(f"for _ in $(seq 100); do {condition} && exit; sleep 0.3; done; exit 1", 120)


@pytest.fixture
def spent_fabric(guest):
    """The shared guest, for a test that ruins its fabric. It gets a new one afterwards."""
    yield guest
    guest.run("loom-sm stop; [ ! -e /sys/module/loom_ib ] || rmmod loom_ib", 240)
    guest.run(["sh", "-eu", VM / "setup/ib.sh"], 240)


def test_ibstat_and_sminfo_show_the_port_and_its_manager(guest):
    port = fields(guest, "ibstat loomib1 2")
    assert (port["State"], port["Physical state"], port["Rate"]) == ("Active", "LinkUp", "40")
    assert int(port["Port GUID"], 16) == port_guid(1, 2)
    assert int(port["SM lid"]) == lid(guest, 0, 1)
    answer = guest.run("sminfo -C loomib1").stdout
    assert f"sm guid {port_guid(0, 1):#x}" in answer and "SMINFO_MASTER" in answer


def test_discovery_finds_each_cable_and_the_switch_routes_along_it(guest):
    topology = guest.run("ibnetdiscover -C loomib1").stdout
    links = guest.run("iblinkinfo --switches-only").stdout
    routes = guest.run(f"ibroute {switch_lid(guest)}").stdout
    assert f"switchguid={SWITCH_GUID:#x}" in topology
    for link, (hca, port) in enumerate(PORTS, 1):
        assert re.search(
            rf'^\[{link}\]\s+"H-\w+"\[{port}\]\({port_guid(hca, port):x}\)', topology, re.MULTILINE
        )
        assert re.search(rf' {link}\[.*4X.*Active/ +LinkUp.* {port}\[.*"loomib{hca}"', links)
        assert f"{lid(guest, hca, port):#06x} {link:03}" in routes


def test_smps_arrive_by_lid_by_direction_and_by_both(guest):
    for way in (lid(guest, 1, 2), "-D 0,1,4", f"-c {switch_lid(guest)} 0,4"):
        node = fields(guest, f"smpquery nodeinfo {way}")
        assert (int(node["PortGuid"], 16), node["LocalPort"]) == (port_guid(1, 2), "2")
    switch = fields(guest, f"smpquery nodeinfo {switch_lid(guest)}")
    assert (switch["NodeType"], switch["NumPorts"]) == ("Switch", "4")


def test_the_sa_knows_every_port_and_the_path_between_two(guest):
    guids = re.findall(r"port_guid\.+(\w+)", guest.run("saquery -C loomib1 NR").stdout)
    assert {int(guid, 16) for guid in guids} == {SWITCH_GUID} | {port_guid(*p) for p in PORTS}
    path = guest.run(f"saquery --src-to-dst {lid(guest, 0, 2)}:{lid(guest, 1, 1)}").stdout
    assert re.search(r"dgid\.+fe80::64c:4f4d:0:201\b", path)
    assert re.search(r"mtu\.+0x85", path) and re.search(r"rate\.+0x87", path)  # 4096 B, 40 Gb/s


def test_perfquery_counts_ibping_at_the_hca_and_at_the_switch(guest):
    far = lid(guest, 1, 2)
    ends = (f"{far} 2", f"{switch_lid(guest)} 4")
    guest.start("exec ibping -S -C loomib1 -P 2")
    until(guest, f"ibping -c 1 {far} | grep -q Pong")
    guest.run(f"ibping -f -c 200 {far}")
    for end in ends:
        guest.run(f"perfquery -R {end}")
    assert "50 received" in guest.run(f"ibping -f -c 50 -t 20000 {far}").stdout
    for end in ends:
        assert 50 <= int(fields(guest, f"perfquery {end}")["PortRcvPkts"]) < 100
        assert 50 <= int(fields(guest, f"perfquery -x {end}")["PortXmitPkts"]) < 100


def test_a_trap_tells_opensm_of_a_pulled_cable(guest):
    log = "/run/loom/opensm/log"
    known = f"saquery NR | grep -q {port_guid(1, 2):x}"
    traps = guest.read(log).count("num:128")
    try:
        guest.run(f"echo 0 >{ROOM}/loomib1/port2/cable")
        until(guest, f"! {known}")
        assert guest.read(log).count("num:128") > traps
        assert re.search(r" 4\[.*Down/ *Polling", guest.run("iblinkinfo --switches-only").stdout)
    finally:
        guest.run(f"echo 1 >{ROOM}/loomib1/port2/cable; loom-sm wait", 180)
    until(guest, known)


def test_ibportstate_disables_a_switch_port(guest):
    try:
        guest.run("ibportstate -D 0,1 4 disable")
        assert port_file(guest, 1, 2, "state") == "1: DOWN"
    finally:
        guest.run("ibportstate -D 0,1 4 enable; loom-sm wait", 180)
    assert port_file(guest, 1, 2, "state") == "4: ACTIVE"


def test_ethtool_names_the_hca_behind_an_ipoib_interface(guest):
    assert "bus-info: loom_ib.1" in guest.run("ethtool -i $LOOM_IB_NETDEV2").stdout


def test_the_fault_controls_work_from_another_network_namespace(guest):
    control = "/sys/class/infiniband/loomib1/fault_fail_wr"
    script = f"mount -t sysfs sys /sys && echo 99 4 >{control}"
    try:
        guest.run(["unshare", "--net", "--mount", "sh", "-c", script])
        assert guest.read(control) == "99 4 0\n"
    finally:
        guest.run(f"echo 0 >{control}")


def start_traffic(guest):
    """Endless ibv_rc_pingpong between the spare ports. Returns once its messages flow."""
    sent = "$(cat /sys/class/infiniband/loomib1/ports/2/counters/port_xmit_packets)"
    before = int(port_file(guest, 1, 2, "counters/port_xmit_packets"))
    program = "exec ibv_rc_pingpong -e -i 2 -s 1000000 -n 100000000 -d"
    server = guest.start(f"{program} loomib0")
    until(guest, "ss -ltn | grep -q :18515")
    client = guest.start(f"{program} loomib1 127.0.0.1")
    until(guest, f"[ {sent} -gt {before + 5000} ]")
    return server, client


def test_the_documented_fault_breaks_an_unmodified_program(guest):
    _, client = start_traffic(guest)
    guest.run("echo 3 10 >/sys/class/infiniband/loomib1/fault_fail_wr")
    assert "Failed status remote access error (10)" in client.wait(check=False).output


def test_removal_and_unloading_do_not_wait_for_programs(spent_fabric):
    guest = spent_fabric
    watcher = guest.start("exec stdbuf -oL ibv_asyncwatch -d loomib1")
    watcher.wait_for_output("async event FD")
    programs = start_traffic(guest)
    guest.run("loom-fault adapter loomib1 out")
    watcher.wait_for_output("IBV_EVENT_DEVICE_FATAL")
    assert "loomib1" not in guest.run("ibv_devices").stdout
    for program in programs:
        program.stop()

    guest.run("loom-fault adapter loomib1 in; loom-sm wait", 180)
    start_traffic(guest)
    guest.run("rmmod loom_ib")
    assert "loom_ib" not in guest.loaded_modules()


def test_ports_wait_for_opensm_which_brings_up_32_hcas(spent_fabric):
    guest = spent_fabric
    guest.run("loom-sm stop; rmmod loom_ib")
    for wrong in ("hcas=0", "hcas=65", "ports=0", "ports=3"):
        assert guest.run(f"loom-insmod loom_ib {wrong}", check=False).status != 0
    guest.run("rmmod ib_ipoib; loom-insmod loom_ib hcas=32", 240)
    assert (port_file(guest, 31, 1, "state"), lid(guest, 31, 1)) == ("2: INIT", 0)

    guest.run("loom-sm start", 240)
    assert len({lid(guest, hca, 1) for hca in range(32)} - {0}) == 32
    assert guest.run("ibnetdiscover -H").stdout.count("loomib") == 32
    assert "loomib31" in guest.run(f"smpquery nodedesc {lid(guest, 31, 1)}").stdout


@pytest.mark.slow
def test_the_largest_fabric_comes_up(spent_fabric):
    guest = spent_fabric
    guest.run("loom-sm stop; rmmod loom_ib ib_ipoib; loom-insmod loom_ib hcas=64 ports=2", 600)
    guest.run("loom-sm start", 600)
    assert len({lid(guest, hca, port) for hca in range(64) for port in (1, 2)} - {0}) == 128
