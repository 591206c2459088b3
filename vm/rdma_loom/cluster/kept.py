"""The place in the cache for files that a command wrote outside the folders it shares."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..host import CACHE, printable, say

FOLDER = CACHE / "kept"
MAX_RUNS = 100
MAX_GIB = 4
ABANDONED_SECONDS = 7 * 24 * 3600


def _files(run: Path) -> list[Path]:
    """Links are not followed: a guest made them, and they can lead anywhere."""
    found = []
    for folder, folders, files in os.walk(run):
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        found += [Path(folder, name) for name in sorted(files + links)]
    return found


def _prune(newest: Path) -> None:
    """A run that is still going has no file here yet, and is left alone."""
    runs = size = 0
    for run in sorted(FOLDER.iterdir(), key=lambda run: (run == newest, run.name), reverse=True):
        with suppress(FileNotFoundError):  # another launcher is pruning too
            if files := _files(run):
                runs += 1
                size += sum(file.lstat().st_blocks * 512 for file in files)
                old = run != newest and (runs > MAX_RUNS or size > MAX_GIB << 30)
            else:
                old = time.time() - run.stat().st_mtime > ABANDONED_SECONDS
            if old:
                shutil.rmtree(run, ignore_errors=True)


@contextmanager
def place(nodes: int) -> Iterator[list[Path]]:
    """A folder for each node. On the way out they are named to the user or, if empty, removed."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    run = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-", time.gmtime()), dir=FOLDER))
    folders = [run / f"node{node + 1}" for node in range(nodes)] if nodes > 1 else [run]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    try:
        yield folders
    finally:
        if written := [file.relative_to(folder) for folder in folders for file in _files(folder)]:
            first = printable(os.fsencode(written[0])).replace("\n", "\\n")
            others = f" and {len(written) - 1} more" if len(written) > 1 else ""
            say(
                f"the command wrote /{first}{others} outside the folders that it shares. Kept in "
                f"{run} until {MAX_RUNS} later runs, or {MAX_GIB} GiB, have been kept."
            )
            _prune(run)
        else:
            shutil.rmtree(run, ignore_errors=True)
