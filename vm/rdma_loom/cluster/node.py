"""One machine of a cluster, through all of its boots."""

import dataclasses
import functools
import itertools
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal

from ..guest import kernel_log
from ..guest import protocol as wire
from ..guest.channel import GuestLost, Process, Result
from ..guest.guest import SETUP_SECONDS, Guest
from ..host import Command, LoomError
from .capture import Capture
from .fabric import Fabric
from .kept import Kept
from .plan import Plan

MAX_LOG = 1 << 20  # characters; older ones are dropped
MAX_REPORTS = 8  # from one stretch of the log
SLACK_SECONDS = 60  # for a command that has a deadline of its own


class Node:
    def __init__(
        self,
        plan: Plan,
        number: int,
        cables: Sequence[socket.socket],
        fabric: Fabric | None,
        kept: Kept | None,
        tell: Callable[[str], None],
    ) -> None:
        self.name = f"node{number}"
        self.number = number
        self.boots = 0
        self._plan = plan
        self._cables = cables
        self._fabric = fabric
        self._kept = kept
        self._tell = tell
        self._changing = threading.RLock()  # held for a whole boot, crash or reload
        self._lock = threading.RLock()  # taken inside that; guards the rest
        self._guest: Guest | None = None
        self._capture: Capture | None = None
        self._pcap: BinaryIO | None = None
        self._pcap_name = ""
        self._state: Literal["down", "booting", "up", "closed"] = "down"
        self._complaints: list[str] = []
        self._log = ""
        self._last_console = ""

    def __repr__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        is_lost = self._state == "up" and self._guest and not self._guest.alive
        return "down" if is_lost else self._state

    @property
    def guest(self) -> Guest:
        """That of this boot. Once it has been lost, any use of it says why."""
        guest = self._guest
        if not guest or self._state != "up":
            raise LoomError(f"{self.name} is {self._state}.")
        return guest

    @property
    def env(self) -> dict[str, str]:
        """Its LOOM_ variables, such as LOOM_SIW_ADDR."""
        return {name: value for name, value in self.guest.env.items() if name.startswith("LOOM_")}

    def _launch(self) -> Guest:
        machine = self._plan.machines[self.number - 1]
        nodes = len(self._plan.machines)
        self.boots += 1
        if self._plan.visit and self._kept:
            name = f"{self.name}.{self.boots}" if self.boots > 1 else self.name * (nodes > 1)
            exports = self._plan.visit.files.exports(self._kept.folder(name))
            machine = dataclasses.replace(machine, exports=exports)
        with ExitStack() as given_to_qemu:
            if self._fabric:
                trunk = given_to_qemu.enter_context(self._fabric.connect())
                machine = dataclasses.replace(machine, trunk=trunk)
            if self.number in self._plan.captured:
                self._capture = Capture()
                port = given_to_qemu.enter_context(self._capture.port)
                machine = dataclasses.replace(machine, capture=port)
            return Guest(machine, self.number, nodes, self._cables)

    def _allow_logins(self, guest: Guest) -> None:
        if visit := self._plan.visit:
            request = visit.caller.request(guest.env, [])
            guest.channel.start(wire.ALLOW_LOGINS, request, "listen for ssh").wait()

    def _boot(self) -> None:
        with self._lock:
            if self._state == "closed":
                raise LoomError("the cluster has ended.")
            guest = self._guest = self._launch()
            self._state = "booting"
        try:
            guest.wait_for_boot()
            networks = ["management"] * bool(self._cables) + ["trunk"] * bool(self._fabric)
            guest.need(*networks, *self._plan.links)
            if visit := self._plan.visit:
                caller = visit.caller
                visit.files.enter(guest, caller.account.user, caller.environment({}))
            guest.start_cpus()
            self._allow_logins(guest)
        except BaseException as error:
            with suppress(GuestLost), self._lock:
                if isinstance(error, LoomError) and guest.alive:  # a set-up has failed
                    self._complaints += self._faults(guest, guest.new_kernel_log())
            self._power_off()
            if faults := self.new_complaints():
                raise GuestLost("\n".join([*faults, str(error)])) from None
            raise
        with self._lock:
            if self._state == "booting":
                self._state = "up"

    def _power_off(self, state: Literal["down", "closed"] = "down") -> None:
        with self._lock:
            if self._guest:
                self._last_console = self._guest.console()[-MAX_LOG:]
                self._guest.close()
            self._guest = None
            if self._state != "closed":
                self._state = state

    def _faults(self, guest: Guest, log: str) -> list[str]:
        reports = itertools.islice(kernel_log.troubles(log), MAX_REPORTS)
        return [f"{self}: the kernel reported a fault:\n{guest.decode(one)}" for one in reports]

    def _examine(self) -> None:
        """Take what its kernel has said since the last time."""
        with self._lock:
            if self._state != "up":
                return
            try:
                log = self.guest.new_kernel_log()
            except GuestLost as lost:
                self._complaints.append(str(lost))
                if self._plan.visit:
                    self._tell(f"files written outside the shared folders were lost with {self}")
                self._power_off()
                return
            self._log = (self._log + log)[-MAX_LOG:]
            self._complaints += self._faults(self.guest, log)

    def new_complaints(self) -> list[str]:
        """The faults that its kernel has reported, and its loss. Each is given once."""
        with self._lock:
            self._examine()
            found, self._complaints = self._complaints, []
            return found

    def new_kernel_log(self) -> str:
        """What its kernel has logged since the last call."""
        with self._lock:
            self._examine()
            found, self._log = self._log, ""
            return found

    def console(self) -> str:
        """That of its latest boot."""
        with self._lock:
            return self._guest.console() if self._guest else self._last_console

    @contextmanager
    def _unless_lost(self) -> Iterator[None]:
        """The loss becomes a complaint."""
        with suppress(GuestLost):
            yield
        self._examine()

    def leave(self, how: Literal["end", "crash", "stay"]) -> None:
        """End the user's processes, and bring what they wrote to the host."""
        with self._changing:
            self._examine()  # a hung guest is given up sooner here than in a long copy
            if self._state == "up" and self._plan.visit:
                with self._unless_lost():
                    self._plan.visit.files.leave(self.guest, how)

    def sync(self) -> None:
        with self._changing, suppress(GuestLost):
            if self._state == "up" and self._plan.visit:
                self._plan.visit.files.sync(self.guest)

    def start_capture(self, file: BinaryIO) -> None:
        """It closes the file. A later boot, such as the second, gets a new one, such as NAME.2."""
        self._pcap_name = file.name
        self._open_capture(file)

    def _open_capture(self, file: BinaryIO) -> None:
        assert self._capture
        self._pcap = file
        self._capture.start(self.guest, file)

    def _close_capture(self, is_urgent: Callable[[], bool]) -> None:
        file, self._pcap = self._pcap, None
        if file and self._capture:
            if self._state == "up":
                with self._unless_lost():
                    self._capture.end(is_urgent)
            file.close()

    def end_capture(self, is_urgent: Callable[[], bool] = lambda: True) -> None:
        with self._changing:
            self._pcap_name = ""
            self._close_capture(is_urgent)

    def crash(self) -> None:
        """Cut its power, as the other nodes see it: no connection is closed. Its files are kept."""
        with self._changing:
            try:
                self.leave("crash")
                self._close_capture(lambda: True)
            finally:
                self._power_off()

    def restart(self) -> None:
        """Boot it anew. If it is up, it is crashed first."""
        with self._changing:
            self.crash()
            self._boot()
            if self._pcap_name:
                self._open_capture(open(f"{self._pcap_name}.{self.boots}", "ab"))

    def reload(self) -> None:
        """End the user's processes, and replace our modules with those that were last built."""
        with self._changing:
            self.leave("stay")
            if self._state == "up":
                with self._unless_lost():
                    self.guest.reload(self._plan.links)
                    if visit := self._plan.visit:
                        visit.files.give_devices(self.guest, visit.caller.account.user)
                    self._allow_logins(self.guest)

    def manages_subnet(self) -> bool:
        with suppress(GuestLost):
            return not self.guest.run(["loom-sm", "runs"], check=False).status
        return False

    def await_subnet(self) -> None:
        with self._unless_lost():
            self.guest.run(["loom-sm", "ready"], SETUP_SECONDS)

    def close(self) -> None:
        """At once, even during a boot, or while another thread waits for a hung guest."""
        if guest := self._guest:
            guest.end_qemu()
        self._power_off("closed")

    def start(
        self,
        command: Command | str,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | str = ".",
        stdin: bool = False,
    ) -> Process:
        """Start a list of words, or a string as a shell script, as `rdma-loom exec` would."""
        assert self._plan.visit
        caller = self._plan.visit.caller
        given = {**caller.given, **(env or {})}
        caller = dataclasses.replace(caller, given=given, folder=caller.folder / cwd)
        request = functools.partial(caller.request, self.guest.env)
        return self.guest.spawn(command, request, stdin, f"{self.name}: ")

    def run(
        self, command: Command | str, timeout: float = 60, check: bool = True, **options: Any
    ) -> Result:
        return self.start(command, **options).wait(timeout, check)

    def wait_for_listener(self, port: int, timeout: int = 60) -> None:
        """Wait until a TCP or rdma_cm listener has the port on this node."""
        self.run(["loom-wait", "--timeout", str(timeout), str(port)], timeout + SLACK_SECONDS)
