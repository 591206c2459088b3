"""Ctrl-C and its like. They end the launcher at once, unless a command's files are at stake."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
SIGNALLED = 128
INSISTING = 3
ECHO_SECONDS = 0.3  # timeout(1) and wrappers deliver one request twice

_held: list[int] | None = None
_last = float("-inf")


def _receive(number: int, _: FrameType | None) -> None:
    global _last
    if time.monotonic() - _last < ECHO_SECONDS:
        return
    _last = time.monotonic()
    if _held is None or len(_held) + 1 >= INSISTING:
        raise SystemExit(SIGNALLED + number)
    _held.append(number)


def install() -> None:
    """A signal that the caller ignores, as nohup does, stays ignored."""
    for number in ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _receive)


@contextmanager
def held() -> Iterator[list[int]]:
    """Gives the list of those that arrive. Only the third ends the launcher at once."""
    global _held
    _held = []
    try:
        yield _held
    finally:
        _held = None
