"""Running a command under loom-sanitize, and reading what it found."""

import itertools
import json
import re
from pathlib import Path

PROGRAMS = Path(__file__).parent.parent / "sanitizer/programs"
FOUND = 122
_NUMBERS = itertools.count()


def sanitize(guest, command, *options, timeout=120, **how):
    """Returns the result and the findings. `command` is a list of words, or a script."""
    file = guest.scratch / f"findings-{next(_NUMBERS)}.json"
    words = ["sh", "-ec", command] if isinstance(command, str) else command
    done = guest.run(["loom-sanitize", "--json", file, *options, *words], timeout, False, **how)
    assert file.exists() and file.stat().st_size, done
    return done, json.loads(file.read_text())["findings"]


def leads_to(finding, source, mark):
    """Has its first stack the statement that ends with the comment `here: MARK`?"""
    lines = (PROGRAMS / source).read_text().splitlines()
    (last,) = (
        n for n, line in enumerate(lines, 1) if mark in line.partition("// here:")[2].split()
    )
    first = max(n for n in range(1, last) if re.search(r"[;{}]( *//.*)?$|^$", lines[n - 1])) + 1
    frames = finding["stacks"][0]["frames"]
    return any(f["file"].endswith(f"/{source}") and first <= f["line"] <= last for f in frames)
