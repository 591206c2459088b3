"""Line coverage of kernel/, from the gcov counters of the guests of a test run."""

import json
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from ..build import modules
from ..build.kernels import Kernel
from ..host import BUILD, SOURCE, LoomError
from ..toolbox.tools import run
from .guest import Guest

FOLDER = BUILD / "coverage"
REQUIRED_PERCENT = 90

Lines = dict[Path, dict[int, bool]]  # whether each line of each source file ran


def collect(guest: Guest) -> None:
    """Keep the guest's counters. Its kernel still has those of modules that were unloaded."""
    counters = f"/sys/kernel/debug/gcov{modules.folder(guest.machine.kernel)}"
    taken = guest.scratch / "counters"
    taken.mkdir()
    copy = '! cd "$1" || find . -name "*.gcda" -path "./kernel/*" -exec cp --parents -t "$2" {} +'
    guest.run(["sh", "-c", copy, "sh", counters, taken], 120)
    FOLDER.mkdir(parents=True, exist_ok=True)
    shutil.copytree(taken, tempfile.mkdtemp(prefix="guest-", dir=FOLDER), dirs_exist_ok=True)


def _add(lines: Lines, notes: list[Path]) -> None:
    """Each of `notes` is a .gcno file. Without a .gcda beside it, none of its lines ran."""
    for document in run(["gcov", "--json-format", "--stdout", *notes]).splitlines():
        for file in json.loads(document)["files"]:
            source = Path(file["file"]).resolve()
            if source.is_relative_to(SOURCE / "kernel"):
                known = lines[source.relative_to(SOURCE)]
                for line in file["lines"]:
                    number = line["line_number"]
                    known[number] = known.get(number, False) or line["count"] > 0


def _measure(kernel: Kernel) -> Lines:
    built = modules.folder(kernel)
    lines: Lines = defaultdict(dict)
    notes = [path for path in built.glob("kernel/**/*.gcno") if ".mod." not in path.name]
    guests = list(FOLDER.glob("guest-*"))
    if not (notes and guests):
        raise LoomError("no guest left counters. Coverage needs a kernel with CONFIG_GCOV_KERNEL.")
    _add(lines, notes)
    for guest in guests:
        links = {guest / path.relative_to(built): path for path in notes}
        counted = [link for link in links if link.with_suffix(".gcda").exists()]
        for link in counted:
            link.unlink(missing_ok=True)
            link.symlink_to(links[link])
        if counted:
            _add(lines, counted)
    return lines


def report(kernel: Kernel) -> None:
    """Print a table by folder, list the lines that never ran, and fail if a module falls short."""
    by_folder: dict[Path, list[bool]] = defaultdict(list)
    missed = []
    for source, lines in sorted(_measure(kernel).items()):
        by_folder[Path(*source.parts[:2])] += lines.values()
        text = (SOURCE / source).read_text().splitlines()
        missed += [f"{source}:{n}:{text[n - 1]}\n" for n, ran in sorted(lines.items()) if not ran]
    (FOLDER / "missed.txt").write_text("".join(missed))

    short = []
    for folder, ran in by_folder.items():
        percent = 100 * sum(ran) / len(ran)
        print(f"{str(folder):18} {sum(ran):5} of {len(ran):5} lines {percent:5.1f}%")
        if percent < REQUIRED_PERCENT and any((SOURCE / folder).glob("*.c")):
            short.append(str(folder))
    print(f"The lines that never ran are in {FOLDER / 'missed.txt'}.")
    if short:
        raise LoomError(f"coverage is under {REQUIRED_PERCENT}% in {', '.join(short)}.")
