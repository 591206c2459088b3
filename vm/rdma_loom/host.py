"""Where things are on the host, and how its commands are run and reported."""

import functools
import hashlib
import os
import queue
import re
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

Command = Sequence[str | Path]
Item = TypeVar("Item")
Done = TypeVar("Done")


class LoomError(Exception):
    """A failure whose text is written for the user."""


def digest(*parts: str | bytes) -> str:
    joined = b"\0".join(os.fsencode(part) for part in parts)
    return hashlib.sha256(joined).hexdigest()[:12]


PACKAGE = Path(__file__).resolve().parent
# A wheel carries the source tree inside the package. Otherwise the package lies in that tree.
SOURCE = PACKAGE / "source" if (PACKAGE / "source").is_dir() else PACKAGE.parents[1]
VM = SOURCE / "vm"
CACHE = Path(
    os.environ.get("LOOM_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rdma-loom"
).resolve()
IS_CHECKOUT = (SOURCE / "tests").is_dir()
JOBS = os.environ.get("LOOM_BUILD_JOBS") or str(len(os.sched_getaffinity(0)))
PROGRESS_SECONDS = 30


def _installation() -> str:
    """An installed file keeps its old date, so an installation's builds go by its content."""
    files = sorted(p for p in SOURCE.rglob("*") if p.is_file() and p.suffix != ".pyc")
    return digest(str(SOURCE), *(file.read_bytes() for file in files))


BUILD = SOURCE / "build" if IS_CHECKOUT else CACHE / f"build-{_installation()}"


def say(message: str) -> None:
    with suppress(OSError):  # there is nowhere else to say it
        os.write(2, f"rdma-loom: {message}\n".encode(errors="backslashreplace"))


def printable(data: bytes) -> str:
    """Text from a guest, with nothing left in it that a terminal would act on."""
    text = data.decode(errors="backslashreplace").replace("\r\n", "\n")
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def tail(text: str, lines: int) -> str:
    return "\n".join(text.splitlines()[-lines:])


@contextmanager
def step(message: str) -> Iterator[None]:
    """Announce a long job, and show now and then that it is still going."""
    say(message)
    begun = time.monotonic()
    done = threading.Event()

    def tick() -> None:
        while not done.wait(PROGRESS_SECONDS):
            say(f"{message} ({time.monotonic() - begun:.0f} s)")

    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def side_by_side(work: Callable[[Item], Done], items: Iterable[Item], at_once: int) -> list[Done]:
    """The first failure is raised when every thread has ended, each at a failure or at the end.

    An executor's threads are waited for after an interrupt, and a ThreadPool needs /dev/shm.
    """
    jobs = [(item, Future[Done]()) for item in items]
    waiting = iter(jobs)

    def serve() -> None:
        for item, outcome in waiting:
            try:
                outcome.set_result(work(item))
            except Exception as error:
                outcome.set_exception(error)
                return

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(at_once)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [outcome.result() for _, outcome in jobs]


_starts: "queue.SimpleQueue[Callable[[], None]]" = queue.SimpleQueue()


@functools.cache
def _run_starts() -> None:
    def serve() -> None:
        while True:
            _starts.get()()

    threading.Thread(target=serve, daemon=True).start()


def start(words: Command, **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process in a session of its own, from a thread that lasts as long as we do.

    `setpriv --pdeathsig` kills a process when the thread that started it ends.
    """
    started: "Future[subprocess.Popen[bytes]]" = Future()

    def work() -> None:
        try:
            started.set_result(subprocess.Popen(words, start_new_session=True, **options))
        except Exception as error:
            started.set_exception(error)

    _run_starts()
    _starts.put(work)
    return started.result()


def environment() -> dict[str, str]:
    """The caller's, less what a calling make would pass down."""
    inherited = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES"}
    return {key: value for key, value in os.environ.items() if key not in inherited}


def run(command: Command, env: Mapping[str, str] | None = None, **options: Any) -> str:
    """Return a command's output. It is shown only if the command fails."""
    words = [str(word) for word in command]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    options.setdefault("stderr", subprocess.PIPE)
    done = subprocess.run(words, stdout=subprocess.PIPE, env=env or environment(), **options)
    if done.returncode:
        output = (done.stdout + (done.stderr or b"")).decode(errors="replace")
        raise LoomError(f"`{shlex.join(words)[:500]}` failed:\n{tail(output, 120)}")
    return os.fsdecode(done.stdout)


def declared_needs(path: Path) -> list[str]:
    """The names on the `Needs:` line of a set-up, a list of packages or a test's source."""
    line = re.search(r"^(?:#|//) Needs:(.*)$", path.read_text(), re.MULTILINE)
    return line[1].split() if line else []


def suits_kbuild(path: Path) -> bool:
    return bool(re.fullmatch(r"[\w./+@-]+", str(path)))


def reaches_guests(path: Path) -> bool:
    """A guest has its own file systems at these places."""
    return not any(path.is_relative_to(own) for own in ("/dev", "/proc", "/run", "/sys"))


def check() -> None:
    """Refuse a host on which nothing could work, and name the setting to change."""
    system = os.uname()
    if (system.sysname, system.machine) != ("Linux", "x86_64"):
        raise LoomError(f"this is {system.sysname} on {system.machine}. Use Linux on x86-64.")
    existing = next(path for path in (CACHE, *CACHE.parents) if os.path.exists(path))
    if not (suits_kbuild(CACHE) and reaches_guests(CACHE)):
        cure = "a path with no spaces or punctuation, outside /dev and /run"
    elif not (existing.is_dir() and os.access(existing, os.W_OK)):
        cure = "a folder that you can write"
    elif os.statvfs(existing).f_flag & os.ST_NOEXEC:
        cure = "a folder on a file system that is not mounted noexec"
    else:
        return
    raise LoomError(f"the cache cannot be {CACHE}. Set LOOM_CACHE to {cure}.")
