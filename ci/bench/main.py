"""Measure loom_siw and loom_ib beside the in-tree siw, rxe, plain TCP and memcpy."""

import argparse
import fnmatch
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from rdma_loom.build import kernels, modules, userspace
from rdma_loom.build.kernels import Kernel
from rdma_loom.cli import tasks
from rdma_loom.guest import qemu
from rdma_loom.host import BUILD, LoomError, say
from rdma_loom.toolbox.tools import run

from . import chart, launcher, stored, subnet, tables
from .columns import COLUMNS, Column, Plan, has_work, take_samples
from .stored import MEASURES, ROUTES, Results

MODULES_OF = {"loom-siw": ["sa_query", "ucma", "siw"], "loom-ib": ["sa_query", "ucma", "ib"]}


def select(patterns: str, names: Sequence[str]) -> list[str]:
    """The names that a comma-separated list of shell patterns picks, in their own order."""
    chosen = set()
    for pattern in patterns.split(","):
        matches = fnmatch.filter(names, pattern)
        if not matches:
            raise LoomError(f"{pattern!r} matches none of: {', '.join(names)}.")
        chosen.update(matches)
    return [name for name in names if name in chosen]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=...",
        description=__doc__,
        epilog="A LIST is separated by commas, and may hold shell patterns. The default is all.",
    )
    add = parser.add_argument
    add("--columns", metavar="LIST", default="*", help=", ".join(COLUMNS))
    add("--measures", metavar="LIST", default="*", help=", ".join(MEASURES))
    add("--routes", metavar="LIST", default="*", help=", ".join(ROUTES))
    add("--workloads", metavar="LIST", default="*", help="such as write-64,read-list-*,connect")
    add("--reuse", metavar="JSON", type=Path, help="take the other columns from an earlier run")
    add("--output", metavar="DIR", type=Path, default=BUILD / "bench", help="default: build/bench")
    add(
        "--jobs",
        metavar="N",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="guests that count instructions at once; wall clock is always taken alone",
    )
    add("--rounds", metavar="N", type=int, default=5, help="samples of the wall clock; default: 5")
    tasks.add_kernel_options(parser)
    args = parser.parse_args()
    if args.jobs < 1 or args.rounds < 1:
        parser.error("--jobs and --rounds must be at least 1")
    return args


def describe(kernel: Kernel) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "Kernel": kernel.release,
        "QEMU": qemu.version(),
        "Host": f"{model[1] if model else 'unknown'}, {len(os.sched_getaffinity(0))} CPUs",
        "Wall clock": "under KVM" if qemu.uses_kvm(kernel) else "under emulation",
    }


def reusable(path: Path, kernel: Kernel) -> Results:
    earlier = stored.load(path)
    if earlier.environment.get("Kernel") != kernel.release:
        raise LoomError(f"{path} was not measured on Linux {kernel.release}. Measure it again.")
    return earlier


def in_turns(guests: Iterable[Iterator[None]]) -> bool:
    """Let each guest take a round in turn, so that a change in the host's speed meets them all.

    A guest that fails is reported, and the others go on. Returns whether all went well.
    """
    waiting = deque(guests)
    well = True
    while waiting:
        guest = waiting.popleft()
        try:
            next(guest)
            waiting.append(guest)
        except StopIteration:
            pass
        except LoomError as error:
            say(str(error))
            well = False
    return well


def side_by_side(guests: Iterable[Iterator[None]], jobs: int) -> bool:
    # Unlike an executor's, these threads are not waited for after an interrupt.
    with ThreadPool(jobs) as pool:
        return all(pool.map(in_turns, [[guest] for guest in guests], chunksize=1))


def bench(args: argparse.Namespace) -> bool:
    columns = select(args.columns, list(COLUMNS))
    measures = select(args.measures, MEASURES)
    routes = select(args.routes, ROUTES)
    kernel = kernels.get(args.kernel, args.kdir)
    earlier = reusable(args.reuse, kernel) if args.reuse else Results({})
    args.output.mkdir(parents=True, exist_ok=True)
    userspace.build(["loom-bench", "loom-agent", "loom-sanitize"])
    workloads = select(args.workloads, run([userspace.PROGRAMS / "loom-bench", "--list"]).split())
    if ours := {
        module
        for column in columns
        for module in MODULES_OF.get(column.removesuffix("-sanitized"), [])
    }:
        modules.build(kernel, sorted(ours))

    results = Results(describe(kernel))

    def guests_for(chosen: Sequence[str], rounds: int = 1) -> list[Iterator[None]]:
        guests: dict[str, list[Column]] = {}
        for name in columns:
            guests.setdefault(COLUMNS[name].guest, []).append(COLUMNS[name])
        every = (Plan(kernel, same, chosen, routes, workloads, rounds) for same in guests.values())
        return [take_samples(plan, results.samples) for plan in every if has_work(plan)]

    counting = [name for name in measures if name in ("instructions", "scale")]
    counted = side_by_side(guests_for(counting), args.jobs)
    timed = in_turns(guests_for([name for name in measures if name == "wall"], args.rounds))
    if "subnet" in measures:
        timed &= in_turns(
            [subnet.take_samples(args.kernel, args.kdir, args.rounds, results.samples)]
        )
    if "launcher" in measures:
        timed &= in_turns([launcher.take_samples(args.kernel, args.kdir, results.samples)])
    for key, samples in earlier.samples.items():
        selected = key.measure == "scale" or (key.route in routes and key.workload in workloads)
        if key.column in COLUMNS.keys() - set(columns) and key.measure in measures and selected:
            results.samples[key] = samples

    report = tables.report(results)
    print(report, end="")
    (args.output / "results.md").write_text(report)
    stored.save(results, args.output / "results.json")
    (args.output / "chart.svg").unlink(missing_ok=True)
    drawn = chart.draw(results, args.output / "chart.svg")
    say(f"wrote results.md, results.json{' and chart.svg' if drawn else ''} to {args.output}")
    return counted and timed


def main() -> int:
    try:
        return 0 if bench(parse_arguments()) else 1
    except (LoomError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
