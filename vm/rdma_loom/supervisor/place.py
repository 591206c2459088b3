"""The folder of a lasting cluster: its supervisor's lock, socket and log."""

import fcntl
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .. import host
from ..host import CACHE, LoomError

# A cache can be shared between users.
FOLDER = CACHE / f"clusters-{os.getuid()}"
DEFAULT = "default"
FREE_SECONDS = 5


class Place:
    def __init__(self, name: str | None) -> None:
        self.name = DEFAULT if name is None else name
        if not re.fullmatch(r"\w[\w.-]{0,63}", self.name, re.ASCII):
            raise LoomError(f"{name!r} cannot name a cluster. Use up to 64 letters and digits.")
        self.folder = FOLDER / self.name
        self._log = self.folder / "log"

    def how_to(self, command: str, effect: str = "ends it") -> str:
        name = "" if self.name == DEFAULT else f" --name {self.name}"
        return f"`rdma-loom {command}{name}` {effect}."

    @contextmanager
    def _opened(self) -> Iterator[int]:
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        """Gives whether the folder was free. A supervisor holds it from before its builds."""
        with self._opened() as folder:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_free = os.path.samestat(os.fstat(folder), self.folder.stat())
            except (BlockingIOError, FileNotFoundError):
                is_free = False
            yield is_free

    @contextmanager
    def claimed(self) -> Iterator[None]:
        host.check()
        FOLDER.mkdir(0o700, parents=True, exist_ok=True)
        if FOLDER.stat().st_uid != os.getuid():
            raise LoomError(f"{FOLDER} belongs to another user. Set LOOM_CACHE.")
        FOLDER.chmod(0o700)
        self.folder.mkdir(exist_ok=True)
        with self._locked() as is_free:
            if not is_free:
                raise LoomError(f"the cluster {self.name!r} runs already. {self.how_to('down')}")
            self.show_log()
            # Here the next command finds the guests' folders, if this process is killed.
            temporary = self.folder / "guests"
            shutil.rmtree(temporary, ignore_errors=True)
            temporary.mkdir(exist_ok=True)
            tempfile.tempdir = str(temporary)
            yield

    @contextmanager
    def _address(self) -> Iterator[str]:
        """The cache's path can be longer than a socket's address."""
        with self._opened() as folder:
            yield f"/proc/self/fd/{folder}/socket"

    @contextmanager
    def listening(self) -> Iterator[socket.socket]:
        path = self.folder / "socket"
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, self._address() as address:
            listener.bind(address)
            path.chmod(0o600)
            listener.listen(socket.SOMAXCONN)
            try:
                yield listener
            finally:
                path.unlink(missing_ok=True)

    def connect(self) -> socket.socket | None:
        link = socket.socket(socket.AF_UNIX)
        with suppress(FileNotFoundError, ConnectionRefusedError), self._address() as address:
            link.connect(address)
            return link
        link.close()
        return None

    @property
    def is_up(self) -> bool:
        if link := self.connect():
            link.close()
        return bool(link)

    @property
    def is_taken(self) -> bool:
        with suppress(FileNotFoundError), self._locked() as is_free:
            return not is_free
        return False

    def why_not_up(self) -> str:
        if self.is_taken:
            return "is starting or ending"
        return "died with its supervisor" if (self.folder / "socket").exists() else "is not running"

    def take_output(self) -> None:
        """From here on, what this process says waits in the log for the next command."""
        with open(os.devnull, "r+b") as nothing, self._log.open("ab") as log:
            for fd, file in enumerate((nothing, nothing, log)):
                os.dup2(file.fileno(), fd)

    def show_log(self) -> None:
        """Pass on to our standard error what no other command has. Only the supervisor writes."""
        shown = self.folder / "shown"
        with suppress(FileNotFoundError), self._log.open("rb") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            with suppress(FileNotFoundError, ValueError):
                log.seek(int(shown.read_text()))
            if new := log.read():
                with suppress(OSError):  # there is nowhere else to say it
                    os.write(2, new)
                    shown.write_text(str(log.tell()))

    def remove_when_free(self) -> None:
        deadline = time.monotonic() + FREE_SECONDS
        with suppress(FileNotFoundError):
            while time.monotonic() < deadline:
                with self._locked() as is_free:
                    if is_free:
                        self.show_log()
                        shutil.rmtree(self.folder)
                        return
                time.sleep(0.02)


def running() -> list[str]:
    return sorted(path.name for path in FOLDER.glob("*") if Place(path.name).is_up)
