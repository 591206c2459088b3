"""The benchmark's figures, their JSON file, and the targets that they are held against."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from rdma_loom.host import LoomError

VERSION = 1
MEASURES = ("instructions", "scale", "wall", "subnet", "launcher")
ROUTES = ("local", "veth")
LAUNCHER = ("rdma-loom", "local")  # the column and the route of that measure
SUBNET = ("subnet", "guests")  # a measure, and its route
SANITIZED = ("loom-siw", "loom-ib")  # each has a twin column, with "-sanitized" behind its name
MANAGED_TREE = 16
TREES = (16, 36)  # of 1,344 and of 13,284 nodes
PAIRS = (100, 5000)
# How far the cost of a connection may grow between those two, and still count as flat.
FLAT = 1.1


class Key(NamedTuple):
    measure: str
    column: str
    route: str
    workload: str


@dataclass
class Results:
    """Samples are instructions or nanoseconds an operation, or bytes a QP.

    The launcher's have units of their own, which tables.py names.
    """

    environment: dict[str, str]
    samples: dict[Key, list[float]] = field(default_factory=dict)

    def value(self, measure: str, column: str, route: str, workload: str) -> float | None:
        samples = self.samples.get(Key(measure, column, route, workload))
        return statistics.median(samples) if samples else None

    def workloads(self, measure: str, route: str, columns: Iterable[str]) -> list[str]:
        """Those that any of the columns has, in the order of their measurement."""
        wanted = [(measure, column, route) for column in columns]
        names = (key.workload for prefix in wanted for key in self.samples if key[:3] == prefix)
        return list(dict.fromkeys(names))

    def load_cost(self, ports: int, what: str) -> float | None:
        return self.value(SUBNET[0], "loom-fabric", SUBNET[1], f"load-{ports}-{what.lower()}")

    def speedups(self, measure: str, route: str, column: str, over: str) -> dict[str, float]:
        found = {}
        for workload in self.workloads(measure, route, [column]):
            cost = self.value(measure, column, route, workload)
            base = self.value(measure, over, route, workload)
            if cost and base:
                found[workload] = base / cost
        return found


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    bound: float
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound


def _lowest(name: str, speedups: dict[str, float], bound: float) -> list[Target]:
    if not speedups:
        return []
    worst = min(speedups, key=speedups.__getitem__)
    return [Target(f"{name} ({worst})", speedups[worst], bound)]


def _siw_targets(results: Results) -> list[Target]:
    found = []
    for route, bound in zip(ROUTES, (1.75, 5)):
        if speedups := results.speedups("instructions", route, "loom-siw", "siw"):
            name = f"loom-siw over siw: {route}, geometric mean of {len(speedups)}"
            found.append(Target(name, statistics.geometric_mean(speedups.values()), bound))
    everywhere = _on_every_route(results, "instructions", "siw")
    lists = {name: value for name, value in everywhere.items() if name.endswith("-list-64")}
    found += _lowest("loom-siw over siw: lowest list at 64 B", lists, 5)
    return found + _lowest("loom-siw over siw: lowest of all", everywhere, 0.95)


def _highest(name: str, speedups: dict[str, float], suffix: str, bound: float) -> list[Target]:
    """A bound on the cost, as a multiple of the other column's, of workloads with this suffix."""
    costs = {workload: 1 / got for workload, got in speedups.items() if workload.endswith(suffix)}
    if not costs:
        return []
    worst = max(costs, key=costs.__getitem__)
    return [Target(f"{name} ({worst})", costs[worst], bound, at_most=True)]


def _on_every_route(results: Results, measure: str, over: str) -> dict[str, float]:
    return {
        f"{route} {workload}": speedup
        for route in ROUTES
        for workload, speedup in results.speedups(measure, route, "loom-siw", over).items()
    }


def _tuning_targets(results: Results) -> list[Target]:
    over_tcp = _on_every_route(results, "instructions", "tcp")
    found = _highest("loom-siw's cost over tcp's: highest round trip", over_tcp, "-trip", 1.2)
    found += _highest("loom-siw's cost over tcp's: highest at 64 KiB", over_tcp, "-64k", 1.1)
    carried = {}
    for route in ROUTES:
        new, used = (
            results.value("instructions", "loom-siw", route, name)
            for name in ("send-64", "send-64-after-1m")
        )
        if new and used:
            carried[route] = new / used
    found += _highest("loom-siw: cost of 64 B after 1 MiB over a new QP's", carried, "", 1.1)
    by_wall = _on_every_route(results, "wall", "siw")
    return found + _lowest("loom-siw over siw: lowest by wall clock", by_wall, 1)


def _scale_targets(results: Results) -> list[Target]:
    few, many = PAIRS
    size, first, last = (
        results.value("scale", "loom-siw", "local", name)
        for name in (f"bytes-per-qp-at-{many}", f"connect-at-{few}", f"connect-at-{many}")
    )
    if not (size and first and last):
        return []
    return [
        Target("loom-siw: KiB a connected QP", size / 1024, 35, at_most=True),
        Target(f"loom-siw: connect at {many} pairs over {few}", last / first, FLAT, at_most=True),
    ]


def _ib_targets(results: Results) -> list[Target]:
    over_rxe = results.speedups("instructions", "local", "loom-ib", "rxe")
    streams = {name: value for name, value in over_rxe.items() if "64" in name.split("-")}
    trips = {name: value for name, value in over_rxe.items() if name.endswith("-trip")}
    found = _lowest("loom-ib over rxe: lowest stream of 64 B", streams, 3)
    found += _lowest("loom-ib over rxe: lowest round trip", trips, 2)
    if over_rxe:
        name = f"loom-ib over rxe: geometric mean of {len(over_rxe)}"
        found.append(Target(name, statistics.geometric_mean(over_rxe.values()), 11))
    over_memcpy = results.speedups("instructions", "local", "loom-ib", "memcpy")
    found += _highest("loom-ib's cost over memcpy's: highest at 1 MiB", over_memcpy, "-1m", 1.25)
    sizes = results.speedups("scale", "local", "loom-ib", "rxe")
    return found + _highest("loom-ib's memory over rxe's", sizes, f"qp-at-{PAIRS[-1]}", 1)


def _subnet_targets(results: Results) -> list[Target]:
    over_rxe = results.speedups(*SUBNET, "loom-ib", "rxe")
    stream = {name: value for name, value in over_rxe.items() if name.endswith("-1m")}
    found = _lowest("loom-ib over rxe, between guests", stream, 3)
    found += _highest("loom-ib's cost over rxe's, between guests", over_rxe, "-trip", 1.5)
    over_ibsim = results.speedups(*SUBNET, "loom-ib", "ibsim")
    found += _highest("OpenSM's time on loom-fabric over that on ibsim", over_ibsim, "", 2)
    for what, bound in ("seconds", 2), ("MiB", 300):
        small, large = (results.load_cost(ports, what) for ports in TREES)
        if small and large:
            name = f"loom-fabric: {what} to load fat-tree:{TREES[-1]}"
            found.append(Target(name, large, bound, at_most=True))
            name = f"loom-fabric: growth in {what} for ten times the nodes"
            found.append(Target(name, large / small, 15, at_most=True))
    return found


def _sanitizer_targets(results: Results) -> list[Target]:
    speedups = {
        f"{column} {workload}": speedup
        for column in SANITIZED
        for workload, speedup in results.speedups(
            "instructions", "local", f"{column}-sanitized", column
        ).items()
    }
    small = {name: value for name, value in speedups.items() if "64" in name.split("-")}
    large = {name: value for name, value in speedups.items() if name not in small}
    found = _highest("cost under loom-sanitize: highest stream of 64 B", small, "", 2)
    return found + _highest("cost under loom-sanitize: highest at 1 MiB", large, "-1m", 3)


def _launcher_targets(results: Results) -> list[Target]:
    def value(workload: str) -> float:
        return results.value("launcher", *LAUNCHER, workload) or 0

    if not value("up-8"):
        return []
    return [
        Target("launcher: seconds for exec", value("exec"), 0.5, at_most=True),
        Target("launcher: time for 8 nodes over 1", value("up-8") / value("up-1"), 5, at_most=True),
        Target("launcher: % of a core, idle node", value("idle-cpu"), 3, at_most=True),
        Target("launcher: MiB, idle node", value("idle-memory"), 400, at_most=True),
    ]


def targets(results: Results) -> list[Target]:
    """Those for which there are figures."""
    kinds = (_siw_targets, _tuning_targets, _scale_targets, _ib_targets, _subnet_targets)
    return [
        target
        for kind in (*kinds, _sanitizer_targets, _launcher_targets)
        for target in kind(results)
    ]


def save(results: Results, path: Path) -> None:
    document = {
        "version": VERSION,
        "environment": results.environment,
        "figures": [key._asdict() | {"samples": got} for key, got in results.samples.items()],
        "targets": [asdict(target) | {"met": target.met} for target in targets(results)],
    }
    partial = path.with_suffix(".part")
    partial.write_text(json.dumps(document, indent=1) + "\n")
    partial.replace(path)


def load(path: Path) -> Results:
    try:
        document = json.loads(path.read_text())
        if document["version"] != VERSION:
            raise LoomError(f"{path} has format version {document['version']}, not {VERSION}.")
        results = Results({str(k): str(v) for k, v in dict(document["environment"]).items()})
        for figure in document["figures"]:
            key = Key(*(str(figure[name]) for name in Key._fields))
            results.samples[key] = [float(sample) for sample in figure["samples"]]
    except OSError as error:
        raise LoomError(f"cannot read {path}: {error.strerror}.") from None
    except (KeyError, TypeError, ValueError) as error:
        raise LoomError(f"{path} is not a results file of `make bench`: {error!r}.") from None
    return results
