"""Folders that are slow to make, kept outside the checkout."""

import fcntl
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .host import CACHE, say

STAMP = ".complete"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from working on `folder`."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another process that is working on {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder `name`, which `fill` makes on first use.

    Builds record their own path, so the folder is filled in place and stamped afterwards. One
    without the stamp was interrupted, and is made again from nothing.
    """
    folder = CACHE / name
    if not (folder / STAMP).exists():
        with locked(folder):
            if not (folder / STAMP).exists():
                if folder.exists():
                    shutil.rmtree(folder)
                folder.mkdir()
                fill(folder)
                (folder / STAMP).touch()
    return folder
