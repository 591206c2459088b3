"""The standard descriptors of whoever ran the launcher."""

import os
import select
import signal
import termios
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..guest import protocol as wire
from ..guest.channel import Process
from ..host import LoomError

BACKGROUND_SECONDS = 0.2


def hold_standard_descriptors() -> None:
    """Keep a closed one from becoming some other file. Reading or writing it still fails."""
    for fd, wrong_way in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(fd)
        except OSError:
            os.set_inheritable(os.open(os.devnull, wrong_way), True)


def _read_input() -> bytes:
    while True:
        try:
            select.select([0], [], [])
            return os.read(0, wire.MAX_PAYLOAD)
        except BlockingIOError:  # another reader was quicker
            continue
        except OSError:
            # A terminal's input belongs to the job in the foreground, which this may become.
            if not os.isatty(0):
                return b""
            time.sleep(BACKGROUND_SECONDS)


def forward_input(process: Process) -> None:
    def forward() -> None:
        # With this blocked, a read from the background fails, and does not stop the launcher.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
        with suppress(LoomError):
            while process.status is None and (data := _read_input()):
                process.write(data)
            process.write(b"")

    threading.Thread(target=forward, daemon=True).start()


@contextmanager
def raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    try:
        tty.setraw(0)
        yield
    finally:
        with suppress(termios.error):  # it has hung up
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
