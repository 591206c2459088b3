"""The benchmark's report: Markdown tables that also line up in a terminal."""

import statistics
from collections.abc import Sequence

from .stored import LAUNCHER, PAIRS, ROUTES, SANITIZED, SUBNET, TREES, Key, Results, targets

# Each is a column of costs, or a pair that stands for the first one's speed-up over the second.
SIW_COLUMNS = ("loom-siw", "siw", "siw-gso", "rxe", "tcp")
SIW_RATIOS = (("loom-siw", "siw"), ("loom-siw", "siw-gso"), ("loom-siw", "tcp"))
IB_COLUMNS = ("loom-ib", "rxe", "memcpy")
IB_RATIOS = (("loom-ib", "rxe"), ("loom-ib", "memcpy"))
UNITS = {
    "instructions": "thousands of instructions an operation",
    "wall": "microseconds an operation with two CPUs: median ± half the range",
}


def _number(value: float | None) -> str:
    if value is None:
        return ""
    if value < 0.1:
        return f"{value:.2g}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading. Columns that are empty below it are left out."""
    columns = [column for column in zip(*rows) if any(column[1:])]
    if len(columns) < 2:
        return ""
    padded = []
    for number, column in enumerate(columns):
        width = max(4, *map(len, column))
        cells = [cell.rjust(width) if number else cell.ljust(width) for cell in column]
        padded.append([cells[0], "-" * (width - 1) + (":" if number else "-"), *cells[1:]])
    return f"### {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in zip(*padded))


def _cost(results: Results, key: Key) -> str:
    samples = results.samples.get(key)
    if not samples:
        return ""
    median = statistics.median(samples)
    is_timed = key.measure != "instructions"
    spread = f" ±{(max(samples) - min(samples)) / 2 / median:.0%}" if is_timed else ""
    return _number(median / 1000) + spread


def _costs(
    results: Results,
    title: str,
    measure: str,
    route: str,
    columns: Sequence[str],
    ratios: Sequence[tuple[str, str]],
) -> str:
    speedups = [results.speedups(measure, route, *pair) for pair in ratios]
    rows = [["Workload", *columns, *(f"over {base}" for _, base in ratios)]]
    for name in results.workloads(measure, route, columns):
        costs = [_cost(results, Key(measure, column, route, name)) for column in columns]
        rows.append([name, *costs, *(_number(found.get(name)) for found in speedups)])
    means = [statistics.geometric_mean(found.values()) if found else None for found in speedups]
    if any(means):
        rows.append(["geometric mean", *[""] * len(columns), *map(_number, means)])
    return _table(f"{title}, in {UNITS.get(measure, UNITS['wall'])}", rows)


def _scale(results: Results) -> str:
    columns = ("loom-siw", "siw", "loom-ib", "rxe")

    def row(title: str, name: str, unit: int) -> list[str]:
        values = (results.value("scale", column, "local", name) for column in columns)
        return [title, *(_number(value and value / unit) for value in values)]

    rows = [["Figure", *columns]]
    for pairs in PAIRS:
        title = f"Connect and close beside {pairs:,} pairs, thousands of instructions"
        rows.append(row(title, f"connect-at-{pairs}", 1000))
    rows.append(row("KiB a connected QP with 16-deep queues", f"bytes-per-qp-at-{PAIRS[-1]}", 1024))
    return _table("Many connections", rows)


def _subnet(results: Results) -> list[str]:
    rows = [["Topology", "Seconds", "MiB"]]
    for ports in TREES:
        costs = (_number(results.load_cost(ports, what)) for what in ("seconds", "mib"))
        rows.append([f"fat-tree:{ports}", *costs])
    ratios = [("loom-ib", "rxe"), ("loom-ib", "ibsim")]
    between = _costs(results, "Across guests", *SUBNET, ("loom-ib", "rxe", "ibsim"), ratios)
    return [between, _table("Loading a topology", rows)]


def _launcher(results: Results) -> str:
    titles = {
        "exec": "Seconds for `exec node1 -- true`",
        "up-1": "Seconds for `up`",
        "up-8": "Seconds for `up --nodes 8`",
        "up-32": "Seconds for `up --nodes 32 --memory 256 --cpus 1`",
        "idle-cpu": "Per cent of a core that an idle node uses",
        "idle-memory": "MiB of the host's that an idle node uses",
    }
    rows = [["Figure", LAUNCHER[0]]]
    rows += [[titles[name], _number(results.value("launcher", *LAUNCHER, name))] for name in titles]
    return _table("The launcher", rows)


def _targets(results: Results) -> str:
    rows = [["Figure", "Measured", "Target", "Result"]]
    for target in targets(results):
        bound = f"{'≤' if target.at_most else '≥'} {target.bound:g}"
        verdict = "met" if target.met else "MISSED"
        rows.append([target.name, _number(target.measured), bound, verdict])
    return _table("Targets", rows)


def report(results: Results) -> str:
    parts = []
    for measure in UNITS:
        for route in ROUTES:
            title = f"iWARP, {route}"
            parts.append(_costs(results, title, measure, route, SIW_COLUMNS, SIW_RATIOS))
        if results.workloads(measure, "local", ["loom-ib", "memcpy"]):
            parts.append(_costs(results, "InfiniBand", measure, "local", IB_COLUMNS, IB_RATIOS))
        for plain in SANITIZED:
            both = plain, f"{plain}-sanitized"
            if results.workloads(measure, "local", both[1:]):
                parts.append(_costs(results, "The sanitizer", measure, "local", both, [both]))
    facts = "".join(f"- {name}: {value}\n" for name, value in results.environment.items())
    parts += [_scale(results), *_subnet(results), _launcher(results), _targets(results)]
    return "\n".join(filter(None, [facts, *parts]))
