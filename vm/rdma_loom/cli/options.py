"""The options that describe a cluster, and the plan that they make."""

import argparse
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..cluster import plan
from ..cluster.caller import Caller
from ..cluster.fabric import FAT_TREE, STAR, Subnet
from ..cluster.files import Files
from ..cluster.plan import LINKS, Plan, Visit
from ..guest.qemu import Machine
from ..host import LoomError
from .tasks import add_kernel_options


def _links(text: str) -> list[str]:
    links = [] if text == "none" else text.split(",")
    for link in links:
        if link not in LINKS:
            raise argparse.ArgumentTypeError(f"{link!r} is not one of {', '.join(LINKS)}, none")
    return links


def bounded(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return int(text)

    return number


def add_command_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env", action="append", default=[], metavar="NAME[=VALUE]", help="set a variable"
    )
    parser.add_argument(
        "--sanitize", action="store_true", help="look for misuse of verbs, and explain failures"
    )


def add_cluster(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    memory = bounded(plan.MIN_MEMORY_MIB, plan.MAX_MEMORY_MIB)
    add("--link", type=_links, default="siw", help=f"any of {','.join(LINKS)}; default: siw")
    add("--nodes", type=bounded(1, plan.MAX_NODES), default=1, metavar="N", help="default: 1")
    add("--topology", metavar="FILE", help=f"of the subnet; or {FAT_TREE}K; default: {STAR}")
    add("--place", action="append", default=[], metavar="NODE=ADAPTER", help="in that topology")
    add("--rw", type=Path, action="append", default=[], metavar="DIR", help="also write here")
    add("--discard", action="store_true", help="keep the current folder unchanged")
    add("--user", action="store_true", help="run as you, and not as root")
    add("--pcap", type=Path, metavar="FILE", help="capture node1's network traffic")
    add("--stock", action="store_true", help="use the in-tree rdma_ucm and siw")
    add("--no-build", action="store_true", help="use the modules and tools as last built")
    add("--cpus", type=bounded(1, plan.MAX_CPUS), default=2, metavar="N", help="default: 2")
    add("--memory", type=memory, metavar="MIB", help="default: 2048, or less for 3 nodes or more")
    add_kernel_options(parser)


def describes_a_cluster(args: argparse.Namespace) -> bool:
    parser = argparse.ArgumentParser()
    add_cluster(parser)
    return any(getattr(args, name) != usual for name, usual in vars(parser.parse_args([])).items())


def variables(settings: Sequence[str]) -> dict[str, str]:
    """Those that `--env` gives."""
    env = {}
    for setting in settings:
        name, given, value = setting.partition("=")
        if not name or not (given or name in os.environ):
            raise LoomError(f"--env {setting}: that is not set. Give it as NAME=VALUE.")
        env[name] = value if given else os.environ[name]
    return env


def caller(as_user: bool, given: dict[str, str], sanitizes: bool) -> Caller:
    # Python may have set LC_CTYPE for itself since it started.
    with open("/proc/self/environ", "rb") as initial:
        settings = (os.fsdecode(setting).partition("=") for setting in initial.read().split(b"\0"))
    inherited = {name: value for name, _, value in settings if name}
    return Caller(Path.cwd(), as_user, given, inherited, sanitizes)


def visit(args: argparse.Namespace) -> Visit:
    files = Files(Path.cwd(), args.discard, [folder.resolve() for folder in args.rw])
    return Visit(caller(args.user, variables(args.env), args.sanitize), files)


def _subnet(args: argparse.Namespace, folder: Path) -> Subnet | None:
    """A lone node has a faster switch of its own, which has one shape and cannot be captured."""
    is_described = args.topology is not None or args.place
    if "ib" not in args.link:
        if is_described:
            raise LoomError("--topology and --place are for InfiniBand. Add --link ib.")
        return None
    if not (is_described or args.nodes > 1 or args.pcap):
        return None
    topology = STAR if args.topology is None else args.topology
    is_file = topology != STAR and not topology.startswith(FAT_TREE)
    return Subnet(str(folder / topology) if is_file else topology, args.place)


def make_plan(args: argparse.Namespace, visit: Visit) -> Plan:
    """It refuses what it can before the wait for the builds."""
    memory = args.memory or plan.default_memory_mib(args.nodes)
    plan.check_memory(args.nodes, memory)
    subnet = _subnet(args, visit.files.current)
    kernel = plan.kernel_and_builds(args.kernel, args.kdir, not args.no_build, args.gdb)
    machine = Machine(kernel, args.stock, args.cpus, memory)
    machines = [dataclasses.replace(machine, gdb=args.gdb), *[machine] * (args.nodes - 1)]
    return Plan(machines, args.link, visit, [1] if args.pcap else [], subnet)
