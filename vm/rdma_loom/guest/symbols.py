"""Files and lines for the addresses in a kernel's report."""

import functools
import os
import re
from pathlib import Path

from ..host import LoomError
from ..toolbox.tools import run

FRAME = re.compile(r"([\w.]+)\+0x([0-9a-f]+)/0x([0-9a-f]+) \[(\w+)[^\]\n]*\]")
TOP = re.compile(r"(?:^|.*?/)((tests/support/kernel|kernel|include|arch)/)")


@functools.cache
def _functions(module: Path) -> dict[str, list[tuple[str, int]]]:
    """The section and the offset of each function, by name. Static ones can share a name."""
    found: dict[str, list[tuple[str, int]]] = {}
    table = run(["objdump", "-t", module])
    for offset, section, name in re.findall(r"^(\w+) .*F (\S+)\t\w+ (?:\S+ )?(\S+)$", table, re.M):
        found.setdefault(name, []).append((section, int(offset, 16)))
    return found


def _place(module: Path, function: str, offset: int) -> str | None:
    candidates = _functions(module).get(function, [])
    if len(candidates) != 1:
        return None
    section, start = candidates[0]
    lines = run(["addr2line", "-i", "-e", module, "-j", section, hex(start + offset)]).splitlines()
    places = [os.path.normpath(line.split(" (")[0]) for line in lines if not line.startswith("?")]
    short = (TOP.sub(r"\1", place, count=1) for place in places)
    return ", inlined at ".join(short) or None


def decode(report: str, modules: Path) -> str:
    """Follow each frame that is in a module of the folder `modules` with its place."""

    def explain(frame: re.Match[str]) -> str:
        module = modules / f"{frame[4]}.ko"
        # Except where the fault struck, a frame holds the address after a call.
        exact = re.search(r"RIP: \w+:$", report[max(frame.start() - 16, 0) : frame.start()])
        offset = max(int(frame[2], 16) - (0 if exact else 1), 0)
        try:
            place = _place(module, frame[1], offset) if module.exists() else None
        except LoomError:
            place = None
        return f"{frame[0]} {place}" if place else frame[0]

    return FRAME.sub(explain, report)
