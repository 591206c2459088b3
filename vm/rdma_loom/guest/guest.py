"""A QEMU guest: boot it, set it up, run commands in it, and end it."""

import os
import re
import shlex
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import host
from ..build import modules, userspace
from ..host import VM, Command, LoomError, declared_needs, printable, tail
from ..toolbox import tools
from . import kernel_log, qemu, symbols
from . import protocol as wire
from .channel import Channel, GuestLost, Process, Result
from .qemu import Machine

BOOT_SECONDS = 240
SETUP_SECONDS = 240
ANSWER_SECONDS = 60
DEBUG_PATIENCE = 4
OUR_PROGRAMS = f"{VM}/guest/bin:{userspace.PROGRAMS}:{userspace.TEST_PROGRAMS}"
# No program of the host's: the set-ups and the tests meet the same ones on every machine.
OWN_PATH = f"{OUR_PROGRAMS}:{tools.PATH}"


class Guest:
    """Starts QEMU at once. Use it as a context manager, which waits for the boot."""

    def __init__(
        self, machine: Machine, node: int = 1, nodes: int = 1, cables: Sequence[socket.socket] = ()
    ) -> None:
        self.machine = machine
        self.name = f"node{node}"
        self.set_up: set[str] = set()
        self.emptied = False  # `end_jobs` has killed the set-ups' daemons
        self._folder = Path(tempfile.mkdtemp(prefix="rdma-loom-")).resolve()
        self._console = self._folder / "console"
        self._ending = threading.Lock()
        self._lost: GuestLost | None = None
        self._console_reported = 0  # characters
        self.scratch = self._folder / "scratch"  # writable, and at the same path on both sides
        self.scratch.mkdir()
        self.env = {
            "PATH": OWN_PATH,
            "HOME": "/run/loom/home",
            "LOOM_PATH": OWN_PATH,
            "LOOM_NODE": str(node),
            "LOOM_NODES": str(nodes),
            "LOOM_HOSTFILE": "/run/loom/hostfile",
            "LOOM_STOCK": str(int(machine.stock)),
            "LOOM_KERNEL": machine.kernel.name,
            "LOOM_MODULES_DIR": str(modules.folder(machine.kernel) / "ko"),
            "LOOM_SCRATCH": str(self.scratch),
            **machine.env,
        }
        try:
            self._launch(node, cables)
        except BaseException:
            shutil.rmtree(self._folder)
            raise

    def _launch(self, node: int, cables: Sequence[socket.socket]) -> None:
        agent = userspace.PROGRAMS / "loom-agent"
        if not agent.exists():
            raise LoomError(f"{agent} has not been built. Run this without --no-build.")
        # The kernel's command line cannot carry every path, so init reads them from this file.
        paths = [agent, self.machine.kernel.modules, tools.ROOT / "sbin/modprobe", self.scratch]
        words = [*map(str, paths), str(node), self.env["LOOM_NODES"]]
        (self.scratch / ".boot").write_bytes(os.fsencode(f"set -- {shlex.join(words)}"))
        ours, theirs = socket.socketpair()
        # A hung guest stops reading.
        patience = struct.pack("ll", ANSWER_SECONDS * DEBUG_PATIENCE, 0)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
        ends = (theirs, self.machine.capture, self.machine.trunk, *cables)
        with theirs, (self._folder / "qemu").open("wb") as messages:
            self._qemu = host.start(
                qemu.command(self.machine, node, self._console, theirs, cables, self.scratch),
                stdin=subprocess.DEVNULL,
                stdout=messages,
                stderr=messages,
                pass_fds=[end.fileno() for end in ends if end],
                env=tools.environment(),
            )
        self.channel = Channel(ours, self._lose)
        if "KASAN" in self.machine.kernel.options():
            self.channel.patience = DEBUG_PATIENCE

    def __enter__(self) -> "Guest":
        try:
            self.wait_for_boot()
            self.start_cpus()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self.channel.open and self._qemu.poll() is None

    def wait_for_boot(self) -> None:
        if not self.channel.wait(lambda: self.channel.ready, BOOT_SECONDS):
            raise self._lose(f"the guest did not boot within {BOOT_SECONDS} s")

    def start_cpus(self) -> None:
        """All but the first. Loading a module has each CPU wait for the others, which is slow when
        they share the host's with other guests, so a node does this after its set-ups.
        """
        if self.machine.cpus > 1:
            script = 'for cpu in cpu[1-9]*/online; do [ ! -e "$cpu" ] || echo 1 >"$cpu"; done'
            words = [wire.BUSYBOX, "sh", "-ec", script]
            self.run(words, BOOT_SECONDS, cwd="/sys/devices/system/cpu")

    def console(self) -> str:
        return printable(self._console.read_bytes()) if self._console.exists() else ""

    def decode(self, report: str) -> str:
        """Add files and lines to the frames of our modules in a kernel's report."""
        return symbols.decode(report, Path(self.env["LOOM_MODULES_DIR"]))

    def end_qemu(self) -> None:
        self._qemu.kill()
        self._qemu.wait()

    def _lose(self, why: str) -> GuestLost:
        with self._ending:
            if not self._lost:
                self._show_blocked_tasks()
                self.end_qemu()
                console = self.console()[self._console_reported :]
                why = "the guest's kernel panicked" if "Kernel panic" in console else why
                last = self.decode(kernel_log.trouble(console) or tail(console, 150))
                own = self._folder / "qemu"
                messages = printable(own.read_bytes()) if own.exists() else ""
                self._lost = GuestLost(
                    f"{self.name}: {why}. Its last messages:\n{last}\n{messages}".rstrip()
                )
            return self._lost

    def _show_blocked_tasks(self) -> None:
        """Have a hung guest print them to its console, if it still answers."""
        if not (self.alive and self.channel.ready):
            return
        script = "echo 8 >/proc/sys/kernel/printk; echo w >/proc/sysrq-trigger"
        request = wire.spawn([wire.BUSYBOX, "sh", "-c", script], {}, "/")
        self.channel.last_word(wire.SPAWN, request, 10)

    def close(self) -> None:
        with self._ending:
            self._lost = self._lost or GuestLost(f"{self.name} has gone down")
            self.end_qemu()
        self.channel.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(
        self,
        command: Command | str,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | str = "/tmp",
        user: int = 0,
        stdin: bool = False,
    ) -> Process:
        """Start a command in the guest's own environment."""
        account = wire.Account(user, [user] if user else [])
        variables = {**self.env, **(env or {})}
        return self.spawn(command, lambda words: wire.spawn(words, variables, cwd, account), stdin)

    def spawn(
        self,
        command: Command | str,
        request: Callable[[list[str]], bytes],
        stdin: bool,
        label: str = "",
    ) -> Process:
        """Start a list of words, or a string as a shell script, as `request` makes it.

        With `stdin`, its input stays open for `Process.write`. Errors put `label` before it.
        """
        words = ["sh", "-ec", command] if isinstance(command, str) else [str(w) for w in command]
        name = command if isinstance(command, str) else shlex.join(words)
        process = self.channel.start(wire.SPAWN, request(words), label + name)
        if not stdin:
            process.write(b"")
        return process

    def run(
        self, command: Command | str, timeout: float = 60, check: bool = True, **options: Any
    ) -> Result:
        return self.start(command, **options).wait(timeout, check)

    def read(self, path: Path | str) -> str:
        return self.channel.start(wire.READ, os.fsencode(path), f"read {path}").wait().stdout

    def new_kernel_log(self) -> str:
        """What the kernel has logged since the last call."""
        asked = self.channel.start(wire.KERNEL_LOG, b"", "read the kernel's log")
        if not self.channel.wait(lambda: asked.status is not None, ANSWER_SECONDS):
            raise self._lose(f"the guest hung: it did not answer within {ANSWER_SECONDS} s")
        log = kernel_log.from_records(asked.result().stdout)
        if kernel_log.trouble(log):  # a later panic need not repeat it
            self._console_reported = len(self.console())
        return log

    def loaded_modules(self) -> set[str]:
        return {line.split()[0] for line in self.read("/proc/modules").splitlines()}

    def need(self, *names: str) -> None:
        """Run the set-ups that this guest has not had yet, each after those that it needs."""
        for name in names:
            if name in self.set_up:
                continue
            script = VM / f"setup/{name}.sh"
            if not script.is_file():
                known = ", ".join(sorted(path.stem for path in script.parent.glob("*.sh")))
                raise LoomError(f"there is no set-up called {name!r}. Choose from {known}.")
            self.need(*declared_needs(script))
            if name == "siw" and self.machine.stock and "LOOM_STOCK_SIW" not in self.env:
                self.env["LOOM_STOCK_SIW"] = str(modules.stock_siw(self.machine.kernel))
            printed = self.run(["sh", "-eu", script], SETUP_SECONDS).stdout
            self.env.update(re.findall(r"^(LOOM_\w+)=(.*)$", printed, re.MULTILINE))
            self.set_up.add(name)

    def end_jobs(self) -> None:
        """Kill everything that was started in the guest, daemons included."""
        self.emptied = True
        self.run("echo 1 >/sys/fs/cgroup/jobs/cgroup.kill", check=False)

    def reload(self, links: Sequence[str]) -> None:
        """Unload our modules, and set `links` up again with those that were last built."""
        self.end_jobs()
        self.run(["loom-unload"], SETUP_SECONDS)
        # The guest may have cached the old files, but never caches its scratch.
        previous = Path(self.env["LOOM_MODULES_DIR"])
        fresh = tempfile.mkdtemp(prefix="modules-", dir=self.scratch)
        shutil.copytree(modules.folder(self.machine.kernel) / "ko", fresh, dirs_exist_ok=True)
        self.env["LOOM_MODULES_DIR"] = fresh
        if previous.parent == self.scratch:
            shutil.rmtree(previous)
        self.set_up.clear()
        self.need(*links)
        self.emptied = False
