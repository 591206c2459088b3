"""What a cluster is made of, and whether the host can hold it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..build import kernels, modules, userspace
from ..build.kernels import Kernel
from ..guest.qemu import Machine
from ..host import LoomError
from ..toolbox import tools
from .caller import Caller
from .fabric import Subnet
from .files import Files

LINKS = ("siw", "roce", "ib", "sa", "cm", "ucma")
MAX_NODES = 32
MAX_CPUS = 64
MIN_MEMORY_MIB, MAX_MEMORY_MIB = 256, 1 << 20
QEMU_MIB = 150  # what an emulator takes besides its guest's memory


@dataclass(frozen=True)
class Visit:
    """Whose commands the nodes run, and how those see the host's files."""

    caller: Caller
    files: Files


@dataclass(frozen=True)
class Plan:
    machines: Sequence[Machine]
    links: Sequence[str] = ()
    visit: Visit | None = None  # without one, nothing but a guest's scratch reaches the host
    captured: Sequence[int] = ()  # the numbers of the nodes whose packets can be captured
    subnet: Subnet | None = None  # without one, each node that has HCAs has a switch of its own


def span(nodes: int) -> str:
    return f"node1 to node{nodes}" if nodes > 1 else "only node1"


def choose(wanted: str, nodes: int) -> list[str]:
    """The nodes that a list with commas between names, or `all`."""
    known = [f"node{number + 1}" for number in range(nodes)]
    chosen = known if wanted == "all" else list(dict.fromkeys(wanted.split(",")))
    if unknown := [name for name in chosen if name not in known]:
        raise LoomError(f"there is no node called {unknown[0]!r}. The cluster has {span(nodes)}.")
    return chosen


def default_memory_mib(nodes: int) -> int:
    return 2048 if nodes <= 2 else 1024 if nodes <= 8 else 512


def available_mib() -> int:
    """What Linux says that it can give, within the limits of our cgroup and those above it."""
    free = re.search(r"^MemAvailable: +(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
    limits = [int(free[1]) >> 10] if free else []
    for path in re.findall(r"^0::(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE):
        for group in Path(path), *Path(path).parents:
            with suppress(OSError, ValueError):  # it has no limit
                limits.append(int(Path(f"/sys/fs/cgroup{group}/memory.max").read_text()) >> 20)
    return min(limits)


def check_memory(nodes: int, each_mib: int) -> None:
    """A guest takes memory only as it uses it, but then the host's programs would pay."""
    needed = nodes * (each_mib + QEMU_MIB)
    if nodes > 1 and needed > (available := available_mib()):
        raise LoomError(
            f"{nodes} nodes of {each_mib} MiB can take {needed} MiB, and the host has {available} "
            "to give. Ask for fewer nodes, or for less memory in each."
        )


def kernel_and_builds(name: str, kdir: str | None, build: bool, gdb: bool = False) -> Kernel:
    # Asked for together, the sets are downloaded together.
    tools.need("build" if build and not userspace.PREBUILT else "run", *["gdb"] * gdb)
    kernel = kernels.get(name, kdir)
    if build:
        if kernel.headers:
            modules.build(kernel)
        userspace.build(["programs"])
    return kernel
