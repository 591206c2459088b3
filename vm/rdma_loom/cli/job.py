"""One command of the user's on some nodes: its streams, signals, deadline and status."""

import dataclasses
import os
import shlex
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..cluster.caller import Caller
from ..cluster.causes import Cause
from ..guest import protocol as wire
from ..guest.channel import Channel, GuestLost, Process
from ..guest.sink import Labelled, Output, Sink
from ..host import LoomError
from . import signals, terminal
from .explanation import Explanation

POLL_SECONDS = 0.01
GRACE_SECONDS = 5  # for a command to clean up, and then for a reader to take its last output


class OutOfTime(LoomError):
    """The user's `--timeout` has passed, as opposed to a deadline of our own."""


class Target(NamedTuple):
    name: str
    channel: Channel
    env: Mapping[str, str]


class Job:
    """`received` is the list of signals that `signals.held` gives."""

    def __init__(
        self,
        caller: Caller,
        received: Sequence[int],
        timeout: int | None,
        label: bool,
        causes: Callable[[], Sequence[Cause]],
    ) -> None:
        self._caller = caller
        self._signals = received
        self._timeout = timeout
        self._label = label
        self._explanation = Explanation(causes if caller.sanitizes else list)
        self._streams = {wire.STDOUT: Sink(1, "output"), wire.STDERR: Sink(2, "error")}
        self._sinks = self._streams.values()
        self._labelled: list[Labelled] = []
        self._processes: list[Process] = []
        self._deadline = float("inf")

    def _start(self, target: Target, request: bytes, command: str) -> Process:
        outputs: Mapping[int, Output] = self._streams
        if self._label:
            outputs = own = {kind: Labelled(s, target.name) for kind, s in self._streams.items()}
            self._labelled += own.values()
        self._processes.append(target.channel.start(wire.SPAWN, request, command, outputs))
        return self._processes[-1]

    def run(
        self,
        targets: Sequence[Target],
        words: Sequence[str],
        watched: Sequence[Channel] = (),
        stdin: bool = True,
    ) -> int | None:
        """The status, or None after a signal or the timeout. It ends if one of `watched` does."""
        self._deadline = time.monotonic() + (self._timeout or float("inf"))
        for target in targets:
            request = self._caller.request(target.env, words, throttled=True)
            process = self._start(target, request, shlex.join(words))
            if stdin and target is targets[0]:
                terminal.forward_input(process)
            else:
                process.write(b"")
        return self._wait(watched)

    def shell(self, target: Target) -> int | None:
        given = {"PS1": r"\h:\w\$ ", "HISTFILE": "/dev/null", **self._caller.given}
        caller = dataclasses.replace(self._caller, given=given)
        request = caller.request(target.env, ["bash", "--norc"], True, os.get_terminal_size(0))
        with terminal.raw_terminal():
            terminal.forward_input(self._start(target, request, "bash"))
            return self._wait(watched=())

    def _status(self) -> int | None:
        """That of the first process to fail, or 0 when all have ended well."""
        for process in self._processes:
            process.channel.wait(lambda: process.status is not None, 0)  # raises if it is lost
            if process.status:
                return process.status
        return 0 if all(process.status == 0 for process in self._processes) else None

    def is_cut_short(self) -> bool:
        return bool(self._signals) or time.monotonic() > self._deadline

    def _wait(self, watched: Sequence[Channel]) -> int | None:
        while (status := self._status()) is None and not self.is_cut_short():
            for channel in watched:
                channel.wait(lambda: False, 0)
            time.sleep(POLL_SECONDS)
        return status

    def _within_grace(self, done: Callable[[], bool]) -> bool:
        """A second signal ends the wait."""
        end = time.monotonic() + GRACE_SECONDS
        while not done() and time.monotonic() < end and len(self._signals) < 2:
            time.sleep(POLL_SECONDS)
        return done()

    def _stop(self) -> list[str]:
        """Have each process that still runs clean up and end. Returns the losses that it met."""

        def running() -> list[Process]:
            return [one for one in self._processes if one.status is None and one.channel.open]

        for process in running():
            with suppress(GuestLost):
                process.kill(self._signals[0] if self._signals else signal.SIGTERM)
        self._within_grace(lambda: not running())
        lost = []
        for process in running():
            try:
                process.stop()  # one that cannot be killed is a hung guest
            except GuestLost as error:
                lost.append(str(error))
        return lost

    def _deliver(self, is_last: bool) -> bool:
        """Wait for the readers of the output as long as the command itself would have."""

        def is_written() -> bool:
            return all(sink.idle for sink in self._sinks)

        def has_ended() -> bool:
            return all(one.output_ended or not one.channel.open for one in self._processes)

        def wait_for_readers() -> None:
            while not is_written() and not self.is_cut_short():
                time.sleep(POLL_SECONDS)

        if is_last:
            wait_for_readers()
            if not self._within_grace(lambda: has_ended() and is_written()) and not is_written():
                return False
        # What goes on running is no longer heard.
        for process in self._processes:
            with process.channel.changed:
                process.sinks = {}
        for labelled in self._labelled:
            labelled.end()
        wait_for_readers()
        return self._within_grace(is_written)

    def finish(
        self, work: Callable[[], int | None], settle: Callable[[], list[str]], is_last: bool
    ) -> int:
        """However `work` ends, `settle` brings what it wrote to the host, and gives the kernels'
        complaints. If the job `is_last`, that also ends what it left running.
        """
        status, lost = None, []
        try:
            status = work()
        except GuestLost as error:
            lost = [str(error)]
        finally:
            try:
                lost += self._stop()
                self._explanation.take(has_failed=status != 0)
                complaints = settle() or lost
            finally:
                delivered = self._deliver(is_last)
        self._explanation.print()
        if complaints:
            raise GuestLost("\n".join(complaints))
        for sink in self._sinks:
            # A reader that has seen enough has had the command sent SIGPIPE, as without us.
            if sink.error and not isinstance(sink.error, BrokenPipeError):
                raise LoomError(f"cannot write standard {sink.name}: {sink.error.strerror}")
        if self._signals:
            return signals.SIGNALLED + self._signals[0]
        if status is None or not delivered:
            raise OutOfTime(f"the command did not end within {self._timeout} s")
        return status
