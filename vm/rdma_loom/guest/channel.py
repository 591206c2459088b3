"""The launcher's end of the channel to a guest's agent, and the processes that it starts."""

import itertools
import re
import signal
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..host import LoomError, printable, tail
from . import protocol as wire
from .sink import Output

MAX_CAPTURED = 64 << 20  # of each stream; older output is dropped
KILL_SECONDS = 30


class GuestLost(LoomError):
    """The guest panicked, hung or vanished."""


class Timeout(LoomError):
    """A command outran its deadline, and was killed."""


@dataclass(frozen=True)
class Result:
    command: str
    status: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def __str__(self) -> str:
        shown = tail(printable(self.output.encode()), 200)
        return f"`{self.command}` exited with status {self.status}:\n{shown}"


class Process:
    """A command in a guest. As a context manager, it is killed on the way out."""

    def __init__(self, channel: "Channel", job: int, command: str) -> None:
        self.channel = channel
        self.job = job
        self.command = command
        self.status: int | None = None
        self.captured = {wire.STDOUT: bytearray(), wire.STDERR: bytearray()}
        self.sinks: Mapping[int, Output] = {}
        self.output_ended = False  # what it left running can write after its own end
        self.input_pending = False

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if self.channel.open:
            self.stop()

    def result(self) -> Result:
        """What it has printed so far. The status is -1 while it runs."""
        out, err = (bytes(data).decode(errors="replace") for data in self.captured.values())
        return Result(self.command, -1 if self.status is None else self.status, out, err)

    def wait(self, timeout: float | None = 60, check: bool = True) -> Result:
        if not self.channel.wait(lambda: self.status is not None, timeout):
            self._expire("did not end", timeout)
        if check and self.status:
            raise LoomError(str(self.result()))
        return self.result()

    def wait_for_output(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        """Wait until either stream matches a regular expression."""

        def found() -> re.Match[str] | None:
            return re.search(pattern, self.result().output)

        if not self.channel.wait(lambda: bool(found()) or self.status is not None, timeout):
            self._expire(f"did not print {pattern!r}", timeout)
        match = found()
        if not match:
            raise LoomError(f"{pattern!r} was never printed: {self.result()}")
        return match

    def write(self, data: bytes) -> None:
        """Pass `data` to its standard input, or end that if `data` is empty."""
        self.input_pending = bool(data)
        self.channel.send(wire.INPUT, self.job, data)
        self.channel.wait(lambda: not self.input_pending or self.status is not None, None)

    def _taken(self, kind: int, wanted: bool) -> None:
        with suppress(GuestLost):
            answer = wire.OUTPUT_TAKEN if wanted else wire.CLOSE_OUTPUT
            self.channel.send(answer, self.job, bytes([kind]))

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signal its process group."""
        self.channel.send(wire.SIGNAL, self.job, bytes([number]))

    def stop(self, number: int = signal.SIGKILL) -> Result:
        """Signal it and wait for its end. If that does not come, the guest has hung."""
        if self.status is None:
            self.kill(number)
        if not self.channel.wait(lambda: self.status is not None, KILL_SECONDS):
            if number != signal.SIGKILL:
                return self.stop()
            raise self.channel.lose(f"the guest hung: `{self.command}` cannot be killed")
        return self.result()

    def _expire(self, what: str, timeout: float | None) -> None:
        shown = tail(printable(self.stop().output.encode()), 200)
        raise Timeout(f"`{self.command}` {what} within {timeout:g} s:\n{shown}")

    def take(self, kind: int, payload: bytes) -> None:
        if kind == wire.EXIT:
            self.status = payload[0]
        elif kind == wire.INPUT_TAKEN:
            self.input_pending = False
        elif kind == wire.OUTPUT_ENDED:
            self.output_ended = True
        elif kind in self.sinks:
            self.sinks[kind].put(payload, lambda wanted: self._taken(kind, wanted))
        elif kind in self.captured and self.status is None:
            self.captured[kind] += payload
            del self.captured[kind][:-MAX_CAPTURED]


class Channel:
    """`lose` ends the guest, and returns the error that says why."""

    def __init__(self, link: socket.socket, lose: Callable[[str], GuestLost]) -> None:
        self.link = link
        self.lose = lose
        self.open = True
        self.ready = False
        self.patience = 1.0  # every deadline is multiplied by this
        self.processes: dict[int, Process] = {}  # until their output has ended
        self.changed = threading.Condition()  # guards the above, and each process's state
        self.sending = threading.Lock()
        self.jobs = itertools.count(1)
        self._receiver = threading.Thread(target=self._receive, daemon=True)
        self._receiver.start()

    @property
    def running(self) -> dict[int, Process]:
        with self.changed:
            return {job: one for job, one in self.processes.items() if one.status is None}

    def start(
        self, kind: int, payload: bytes, command: str, sinks: Mapping[int, Output] | None = None
    ) -> Process:
        process = Process(self, next(self.jobs), command)
        process.sinks = sinks or {}
        with self.changed:
            self.processes[process.job] = process
        self.send(kind, process.job, payload)
        return process

    def send(self, kind: int, job: int, payload: bytes) -> None:
        try:
            with self.sending:
                self.link.sendall(wire.frame(kind, job, payload))
        except OSError:
            raise self.lose("the guest stopped") from None

    def wait(self, done: Callable[[], bool], timeout: float | None) -> bool:
        with self.changed:
            seconds = None if timeout is None else timeout * self.patience
            self.changed.wait_for(lambda: done() or not self.open, seconds)
            if done() or self.open:
                return done()
        raise self.lose("the guest stopped")

    def last_word(self, kind: int, payload: bytes, timeout: float) -> None:
        """Try one job on a guest that is being given up."""
        process = Process(self, next(self.jobs), "")
        with self.changed, suppress(OSError):
            self.processes[process.job] = process
            self.link.send(wire.frame(kind, process.job, payload), socket.MSG_DONTWAIT)
            self.changed.wait_for(lambda: process.status is not None or not self.open, timeout)

    def close(self) -> None:
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_RDWR)
        self._receiver.join()
        with self.sending:
            self.link.close()

    def _receive(self) -> None:
        try:
            with self.link.makefile("rb") as stream:
                for frame in wire.frames(stream):
                    self._deliver(*frame)
        except OSError:
            pass
        finally:
            with self.changed:
                self.open = False
                self.changed.notify_all()

    def _deliver(self, kind: int, job: int, payload: bytes) -> None:
        with self.changed:
            self.ready |= kind == wire.READY
            if process := self.processes.get(job):
                process.take(kind, payload)
                if process.output_ended:
                    del self.processes[job]
            self.changed.notify_all()
