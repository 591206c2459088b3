"""The subnet's figures: two guests beside rxe, OpenSM beside ibsim, and how loom-fabric grows."""

import itertools
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from rdma_loom import host
from rdma_loom.cluster import plan
from rdma_loom.cluster.cluster import Cluster
from rdma_loom.cluster.fabric import FAT_TREE, Fabric, Subnet
from rdma_loom.guest.guest import Guest
from rdma_loom.guest.qemu import Machine
from rdma_loom.toolbox import relocate, tools

from .stored import MANAGED_TREE, SUBNET, TREES, Key

SECONDS = 600
DEVICES = {"loom-ib": "loomib0", "rxe": "rxe0"}
# Each prints one number. Both ends sleep on events where they can, as they share the host's cores.
STREAM = "ib_write_bw -F -s 1048576 -n 48 -t 8 --output=bandwidth"
TRIP = "ib_send_lat -F -s 64 -n 500 -e --output=latency"
BEST_MTU = "ip link set eth1 mtu 9000; ibv_devinfo -d rxe0 | grep active_mtu.*4096"
LOG = "/run/loom/opensm/log"
# OpenSM has the options that loom-sm gives it, and the subnet that it has just brought up.
OVER_IBSIM = f"""
ibnetdiscover >subnet
loom-sm stop
rm {LOG}
ibsim -s -n -N 2048 -S 512 -P 16384 subnet >ibsim.log 2>&1 &
until ss -Hxl | grep -q sim:ctl; do kill -0 $!; sleep 0.2; done
host=H-$(tr -d : </sys/class/infiniband/loomib0/node_guid)
SIM_HOST=$host OSM_TMP_DIR=. OSM_CACHE_DIR=. LD_PRELOAD=$SIMULATOR opensm --config /dev/null -d2 \\
    --timeout 2000 --log_file {LOG} </dev/null >/dev/null &
until grep -qs "SUBNET UP" {LOG}; do kill -0 $!; sleep 0.2; done
"""


def _perftest(cluster: Cluster, command: str, port: int) -> float:
    server, client = (node.guest for node in cluster)
    with server.start(f"{command} -p {port}") as serving:
        server.run(["loom-wait", str(port)], SECONDS)
        printed = client.run(f"{command} -p {port} node1", SECONDS).stdout
        serving.wait(SECONDS)
    return float(printed.split()[-1])


def _load(ports: int) -> tuple[float, float]:
    """The seconds and the MiB that it takes."""
    with ExitStack() as stack:
        begun = time.monotonic()
        process = Fabric(Subnet(f"{FAT_TREE}{ports}"), 1, stack).process
        seconds, status = time.monotonic() - begun, Path(f"/proc/{process.pid}/status").read_text()
    return seconds, int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


def _nanoseconds_to_subnet_up(guest: Guest) -> float:
    stamps = re.findall(r"(?m)^\w+ \d+ (\d+):(\d+):(\d+) (\d+) (.*)", guest.read(LOG))
    last = next(stamp for stamp in stamps if "SUBNET UP" in stamp[-1])
    begun, ended = (
        int(h) * 3600 + int(m) * 60 + int(s) + int(us) / 1e6 for h, m, s, us, _ in (stamps[0], last)
    )
    return (ended - begun) % 86400 * 1e9


def _bring_up(machine: Machine) -> Iterator[tuple[str, float]]:
    subnet = Subnet(f"{FAT_TREE}{MANAGED_TREE}")
    with Cluster(plan.Plan([machine], ["trunk"], subnet=subnet)) as cluster:
        guest = cluster["node1"].guest
        # Timed as ibsim is, with all CPUs and with nothing else to do.
        guest.run("modprobe -a ib_umad ib_uverbs; loom-insmod loom_ib trunk=trunk", SECONDS)
        guest.run("loom-sm start", SECONDS)
        yield "loom-ib", _nanoseconds_to_subnet_up(guest)
        simulator = tools.ROOT / relocate.LIBRARIES / "umad2sim/libumad2sim.so"
        guest.run(OVER_IBSIM, SECONDS, env={"SIMULATOR": str(simulator)}, cwd="/dev/shm")
        yield "ibsim", _nanoseconds_to_subnet_up(guest)


def take_samples(
    kernel: str, kdir: str | None, rounds: int, samples: dict[Key, list[float]]
) -> Iterator[None]:
    def note(column: str, workload: str, value: float) -> None:
        samples.setdefault(Key(SUBNET[0], column, SUBNET[1], workload), []).append(value)

    tools.need("bench")
    machine = Machine(plan.kernel_and_builds(kernel, kdir, build=True))
    numbers = itertools.count(20000)
    with Cluster(plan.Plan([machine] * 2, ["ib", "roce"], subnet=Subnet())) as cluster:
        cluster.each(lambda node: node.guest.run(BEST_MTU))
        for _ in range(rounds):
            host.say("measuring the subnet")
            for column, device in DEVICES.items():
                mib_a_second = _perftest(cluster, f"{STREAM} -d {device}", next(numbers))
                note(column, "write-1m", 1e9 / mib_a_second)
                one_way = _perftest(cluster, f"{TRIP} -d {device}", next(numbers))
                note(column, "send-trip", 2e3 * one_way)
            for ports in TREES:
                for what, value in zip(("seconds", "mib"), _load(ports)):
                    note("loom-fabric", f"load-{ports}-{what}", value)
            yield
    for _ in range(min(rounds, 3)):
        host.say("measuring OpenSM")
        for column, value in _bring_up(machine):
            note(column, "subnet-up", value)
        yield
