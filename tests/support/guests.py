"""The guests of a test run: when they boot, how a test is judged by them, and when they end."""

import dataclasses
import functools
import os
from contextlib import ExitStack, closing
from pathlib import Path

from rdma_loom.build import kernels
from rdma_loom.cluster.cables import joined
from rdma_loom.guest import coverage, kernel_log
from rdma_loom.guest.guest import Guest
from rdma_loom.guest.qemu import Machine
from rdma_loom.host import BUILD, LoomError

LOGS = Path(os.environ.get("LOOM_LOGS") or BUILD / "logs")
STOCK_MODULES = {"rdma_ucm", "siw"}
PASSED_ON = ("LOOM_SEED", "CI")


class Guests:
    def __init__(self, options):
        self.options = options
        self._shared = None
        self._pair = None  # what was asked for, the guests, and what ends them
        self._private = []
        self._used = []  # by the current test
        self._spoilt = set()
        self._jobs_before = {}

    @functools.cached_property
    def kernel(self):
        return kernels.get(self.options.kernel, self.options.kdir)

    def machine(self, **changes):
        # KASAN watches the heap by itself.
        kasan = "KASAN" in self.kernel.options()
        heap = "kmemleak=on" if kasan else "slub_debug=FZP"
        arguments = f"{heap} {changes.pop('boot_arguments', '')}"
        env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        env["LOOM_KASAN"] = str(int(kasan))
        machine = Machine(self.kernel, self.options.stock, boot_arguments=arguments, env=env)
        return dataclasses.replace(machine, **changes)

    def _use(self, guest, set_ups=()):
        if guest not in self._used:
            self._used.append(guest)
            self._jobs_before[guest] = set(guest.channel.running)
        guest.need(*set_ups)
        return guest

    def shared(self):
        if not self._shared:
            self._shared = Guest(self.machine()).__enter__()
        return self._use(self._shared)

    def private(self, *set_ups, **changes):
        self._private.append(Guest(self.machine(**changes)).__enter__())
        return self._use(self._private[-1], set_ups)

    def pair(self, *set_ups, second_stock=False):
        if self._pair and self._pair[0] != second_stock:
            self._end_pair()
        if not self._pair:
            stack = ExitStack()
            second = self.machine(stock=second_stock or self.options.stock)
            self._pair = second_stock, stack.enter_context(joined(self.machine(), second)), stack
        return tuple(self._use(guest, set_ups) for guest in self._pair[1])

    def _faults(self, guest, report=None):
        """What the guest's kernel says against the test. A guest with a fault is not used again."""
        if guest in self._spoilt:
            return []
        faults = []
        try:
            log = guest.new_kernel_log()
            if report and log:
                report.sections.append((f"kernel log of node {guest.env['LOOM_NODE']}", log))
            if trouble := kernel_log.trouble(log):
                faults.append(f"The kernel reported a fault:\n{guest.decode(trouble)}")
            if not guest.machine.stock and (stock := STOCK_MODULES & guest.loaded_modules()):
                faults.append(f"The stock {' and '.join(stock)} served this test, not ours.")
        except LoomError as lost:
            if not (report and str(lost) in report.longreprtext):
                faults.append(str(lost))
        if faults or not guest.alive:
            self._spoilt.add(guest)
            LOGS.mkdir(parents=True, exist_ok=True)
            (LOGS / f"console-{os.getpid()}-{len(self._spoilt)}.txt").write_text(guest.console())
        return faults

    def judge(self, report):
        return [fault for guest in self._used for fault in self._faults(guest, report)]

    def _tidy(self, guest):
        """Kill what the test left running. A private guest must also unload our modules."""
        if guest in self._spoilt:
            return []
        try:
            for job in set(guest.channel.running) - self._jobs_before[guest]:
                if process := guest.channel.running.get(job):
                    process.stop()
            if guest in self._private:
                unload(guest)
        except LoomError as error:
            self._spoilt.add(guest)
            return [str(error)]
        return self._faults(guest)

    def end_test(self):
        faults = [fault for guest in self._used for fault in self._tidy(guest)]
        for guest in self._private:
            self._end(guest)
        if self._shared and (self._shared in self._spoilt or self._shared.emptied):
            self._end(self._shared)
            self._shared = None
        if self._pair and not set(self._pair[1]) <= set(self._used) - self._spoilt:
            self._end_pair()
        self._private, self._used, self._jobs_before = [], [], {}
        return faults

    def unload_shared(self):
        if self._shared and not self._shared.emptied and self._shared not in self._spoilt:
            unload(self._use(self._shared))

    def _end(self, guest):
        with closing(guest):
            if self.options.coverage and guest.alive:
                coverage.collect(guest)

    def _end_pair(self):
        self._used = [guest for guest in self._used if guest not in self._pair[1]]
        for guest in self._pair[1]:
            self._end(guest)
        self._pair[2].close()
        self._pair = None

    def close(self):
        if self._pair:
            self._end_pair()
        for guest in filter(None, (self._shared, *self._private)):
            self._end(guest)


def unload(guest):
    """End all that runs in the guest and unload our modules. The debug kernel then seeks leaks."""
    guest.end_jobs()
    guest.run(["loom-unload"], 120)
    if "DEBUG_KMEMLEAK" in guest.machine.kernel.options():
        leaks = guest.run(["loom-leaks"], 300).stdout
        if leaks:
            raise LoomError(f"Memory was leaked:\n{guest.decode(leaks)}")
