"""The place in the cache for files that a command wrote outside the folders it shares."""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ..host import CACHE, printable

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


def _is_in_use(run: Path) -> bool:
    folder = os.open(run, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return False
    except BlockingIOError:
        return True
    finally:
        os.close(folder)


def _prune(newest: Path) -> None:
    runs = size = 0
    for run in sorted(FOLDER.iterdir(), key=lambda run: (run == newest, run.name), reverse=True):
        with suppress(FileNotFoundError):  # another launcher is pruning too
            if _is_in_use(run):
                continue
            if files := _files(run):
                runs += 1
                size += sum(file.lstat().st_blocks * 512 for file in files)
                old = run != newest and (runs > MAX_RUNS or size > MAX_GIB << 30)
            else:
                old = time.time() - run.stat().st_mtime > ABANDONED_SECONDS
            if old:
                shutil.rmtree(run, ignore_errors=True)


class Kept:
    """The place of one cluster."""

    def __init__(self) -> None:
        FOLDER.mkdir(parents=True, exist_ok=True)
        now = time.strftime("%Y%m%d-%H%M%S-", time.gmtime())
        self._run = Path(tempfile.mkdtemp(prefix=now, dir=FOLDER))
        self._in_use = os.open(self._run, os.O_RDONLY)
        fcntl.flock(self._in_use, fcntl.LOCK_SH)
        self._folders: list[Path] = []

    def folder(self, name: str) -> Path:
        """For one boot of one node. With no name it is the whole place."""
        folder = self._run / name
        folder.mkdir(exist_ok=True)
        self._folders.append(folder)
        return folder

    def close(self) -> str | None:
        """The line that names the place to the user. If it is empty, it is removed."""
        os.close(self._in_use)
        written = {file: file.relative_to(one) for one in self._folders for file in _files(one)}
        if not written:
            shutil.rmtree(self._run, ignore_errors=True)
            return None
        _prune(self._run)
        first = printable(os.fsencode(next(iter(written.values())))).replace("\n", "\\n")
        others = f" and {len(written) - 1} more" if len(written) > 1 else ""
        return (
            f"the command wrote /{first}{others} outside the folders that it shares. Kept in "
            f"{self._run} until {MAX_RUNS} later runs, or {MAX_GIB} GiB, have been kept."
        )
