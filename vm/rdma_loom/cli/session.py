"""`rdma-loom run` and `rdma-loom shell`: guests that live for one command."""

import argparse
import dataclasses
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..build import kernels, modules, userspace
from ..cluster import cables, files, kept
from ..cluster.capture import Capture
from ..guest import kernel_log
from ..guest import protocol as wire
from ..guest.channel import GuestLost, Process
from ..guest.guest import Guest
from ..guest.qemu import Machine
from ..guest.sink import Sink
from ..host import LoomError, reaches_guests, say, side_by_side
from ..toolbox import tools
from . import caller, debugger, signals

POLL_SECONDS = 0.01
GRACE_SECONDS = 5  # for a command to clean up, and then for a reader to take its last output


class OutOfTime(LoomError):
    """The user's `--timeout` has passed, as opposed to a deadline of our own."""


def _machine(args: argparse.Namespace) -> Machine:
    # Asked for together, the sets are downloaded together.
    tools.need("run" if userspace.PREBUILT or args.no_build else "build", *["gdb"] * args.gdb)
    kernel = kernels.get(args.kernel, args.kdir)
    if not args.no_build:
        if kernel.headers:
            modules.build(kernel)
        userspace.build(["programs"])
    return Machine(kernel, args.stock, args.cpus, args.memory)


def _check_kernel_log(guest: Guest) -> None:
    if trouble := kernel_log.trouble(guest.new_kernel_log()):
        raise GuestLost(f"the guest's kernel reported a fault:\n{guest.decode(trouble)}")


class Session:
    """The constructor refuses whatever can be refused before the wait for a boot."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.variables = caller.variables(args.env)
        self.account = caller.account(args.user)
        self.files = files.Files(Path.cwd(), args.discard, args.rw)
        if not reaches_guests(self.files.current):
            raise LoomError(f"a guest cannot see {Path.cwd()}. Run this from another folder.")
        if len(self.files.through) > files.MAX_THROUGH:
            raise LoomError(f"at most {files.MAX_THROUGH} folders can be shared. Name a parent.")
        if args.discard and set(args.rw) & {Path.cwd(), *Path.cwd().parents}:
            raise LoomError("--discard keeps the current folder unchanged, but --rw includes it.")
        self.capture = Capture(args.pcap) if args.pcap else None
        self.streams = {wire.STDOUT: Sink(1, "output"), wire.STDERR: Sink(2, "error")}
        self.sinks = self.streams.values()
        self.guests: Sequence[Guest] = ()
        self.processes: list[Process] = []
        self.signals: list[int] = []
        self.deadline = float("inf")

    def _each_guest(self, work: Callable[[Guest], None]) -> None:
        side_by_side(work, self.guests, len(self.guests))

    def _prepare(self, guest: Guest) -> None:
        guest.need(*self.args.link)
        self.files.enter(guest, self.account.user, os.environ | self.variables)

    @contextmanager
    def booted(self) -> Iterator[None]:
        machine = _machine(self.args)
        with ExitStack() as stack:
            places = stack.enter_context(kept.place(self.args.nodes))
            first, *others = (
                dataclasses.replace(machine, exports=self.files.exports(place)) for place in places
            )
            port = self.capture.port if self.capture else None
            first = dataclasses.replace(first, gdb=self.args.gdb, capture=port)
            if others:
                self.guests = stack.enter_context(cables.joined(first, *others))
            else:
                self.guests = [stack.enter_context(Guest(first))]
            self._each_guest(self._prepare)
            if self.capture:
                self.capture.start(self.guests[0])
            self.signals = stack.enter_context(signals.held())
            yield

    def start(
        self,
        guest: Guest,
        words: Sequence[str],
        stdin: bool,
        terminal: os.terminal_size | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        variables = caller.environment(guest.env, {**(env or {}), **self.variables})
        request = wire.spawn(
            words, variables, Path.cwd(), self.account, True, for_user=True, terminal=terminal
        )
        process = guest.channel.start(wire.SPAWN, request, shlex.join(words), self.streams)
        self.processes.append(process)
        if stdin:
            caller.forward_input(process)
        else:
            process.write(b"")

    def _status(self) -> int | None:
        """That of the first process to fail, or 0 when all have ended well."""
        for process in self.processes:
            process.channel.wait(lambda: process.status is not None, 0)  # raises if it is lost
            if process.status:
                return process.status
        return 0 if all(process.status == 0 for process in self.processes) else None

    def _cut_short(self) -> bool:
        return bool(self.signals) or time.monotonic() > self.deadline

    def wait(self) -> int | None:
        """The command's status, or None after a signal or the timeout."""
        while (status := self._status()) is None and not self._cut_short():
            time.sleep(POLL_SECONDS)
        return status

    def _within_grace(self, done: Callable[[], bool]) -> bool:
        """A second signal ends the wait."""
        end = time.monotonic() + GRACE_SECONDS
        while not done() and time.monotonic() < end and len(self.signals) < 2:
            time.sleep(POLL_SECONDS)
        return done()

    def _stop(self) -> None:
        """Have each process that still runs clean up and end."""
        for process in self.processes:
            if process.status is None:
                with suppress(GuestLost):
                    process.kill(self.signals[0] if self.signals else signal.SIGTERM)
        self._within_grace(
            lambda: all(one.status is not None or not one.channel.open for one in self.processes)
        )

    def _leave(self, guest: Guest) -> None:
        try:
            for process in self.processes:
                if process.channel is guest.channel:
                    process.stop()  # one that cannot be killed is a hung guest
            self.files.leave(guest)
        except GuestLost:
            say("files that the command wrote outside the shared folders were lost with the guest")
            raise
        _check_kernel_log(guest)

    def _deliver(self) -> bool:
        """Wait for the readers of the output as long as the command itself would have."""

        def delivered() -> bool:
            ended = (one.output_ended or not one.channel.open for one in self.processes)
            return all(ended) and all(sink.idle for sink in self.sinks)

        while not all(sink.idle for sink in self.sinks) and not self._cut_short():
            time.sleep(POLL_SECONDS)
        return self._within_grace(delivered) or all(sink.idle for sink in self.sinks)

    def finish(self, job: Callable[[], int | None]) -> int:
        """However the job ends, what it wrote is brought to the host first."""
        try:
            status = job()
        finally:
            try:
                self._stop()
                self._each_guest(self._leave)
            finally:
                delivered = self._deliver()
                if self.capture and self.guests[0].alive:
                    self.capture.end(self._cut_short)
        for sink in self.sinks:
            # A reader that has seen enough has had the command sent SIGPIPE, as without us.
            if sink.error and not isinstance(sink.error, BrokenPipeError):
                raise LoomError(f"cannot write standard {sink.name}: {sink.error.strerror}")
        if self.signals:
            return signals.SIGNALLED + self.signals[0]
        if status is None or not delivered:
            raise OutOfTime(f"the command did not end within {self.args.timeout} s")
        return status


def run(args: argparse.Namespace) -> int:
    session = Session(args)

    def job() -> int | None:
        session.deadline = time.monotonic() + (args.timeout or float("inf"))
        for guest in session.guests:
            session.start(guest, args.command, stdin=guest is session.guests[0] and not args.gdb)
        return session.wait()

    with session.booted():
        if args.gdb:
            return session.finish(lambda: debugger.attach(session.guests[0], job))
        return session.finish(job)


def shell(args: argparse.Namespace) -> int:
    if not os.isatty(0):
        raise LoomError("`shell` needs a terminal. Without one, use `rdma-loom run -- sh`.")
    session = Session(args)

    def job() -> int | None:
        env = {"PS1": r"loom:\w\$ ", "HISTFILE": "/dev/null"}
        with caller.raw_terminal():
            session.start(session.guests[0], ["bash", "--norc"], True, os.get_terminal_size(0), env)
            return session.wait()

    with session.booted():
        return session.finish(job)
