"""What this suite adds to the plugin's pool: bare guests, and its rules about our modules."""

import dataclasses
import functools
import itertools
import os
from pathlib import Path

from rdma_loom.build import kernels
from rdma_loom.cluster.plan import Plan
from rdma_loom.guest import coverage
from rdma_loom.guest.qemu import Machine
from rdma_loom.host import BUILD, LoomError
from rdma_loom.pytest_plugin.pool import Pool

LOGS = Path(os.environ.get("LOOM_LOGS") or BUILD / "logs")
STOCK_MODULES = {"rdma_ucm", "siw"}
PASSED_ON = ("LOOM_SEED", "CI")


class Guests(Pool):
    SIZE = 3
    KEPT = ("one",)  # at the end our modules must unload from it

    def __init__(self, options):
        super().__init__()
        self.options = options
        self._consoles = itertools.count(1)

    @functools.cached_property
    def kernel(self):
        return kernels.get(self.options.kernel, self.options.kdir)

    def _machine(self, **changes):
        # KASAN watches the heap by itself.
        kasan = "KASAN" in self.kernel.options()
        heap = "kmemleak=on" if kasan else "slub_debug=FZP"
        arguments = f"{heap} {changes.pop('boot_arguments', '')}"
        env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        env["LOOM_KASAN"] = str(int(kasan))
        machine = Machine(self.kernel, self.options.stock, boot_arguments=arguments, env=env)
        return dataclasses.replace(machine, **changes)

    def guest(self, *set_ups):
        """With "only" among them, it is a guest that has had no other set-up."""
        key = frozenset(set_ups) if "only" in set_ups else "one"
        cluster = self.shared(key, lambda: Plan([self._machine()]))
        return _set_up(cluster, [name for name in set_ups if name != "only"])[0]

    def new_guest(self, *set_ups, **changes):
        return _set_up(self.private(Plan([self._machine(**changes)])), set_ups)[0]

    def new_cluster(self, nodes, subnet):
        return self.private(Plan([self._machine(memory_mib=1536)] * nodes, ["ib"], subnet=subnet))

    def pair(self, *set_ups, second_stock=False):
        machines = [self._machine(), self._machine(stock=second_stock or self.options.stock)]
        return _set_up(self.shared(("pair", second_stock), lambda: Plan(machines)), set_ups)

    def complaints(self, node):
        found = []
        if node.state == "up" and not node.guest.machine.stock:
            try:
                if stock := STOCK_MODULES & node.guest.loaded_modules():
                    found.append(f"The stock {' and '.join(stock)} served this test, not ours.")
            except LoomError as error:
                found += [str(error)] if node.state == "up" else []
        if found := super().complaints(node) + found:
            LOGS.mkdir(parents=True, exist_ok=True)
            (LOGS / f"console-{os.getpid()}-{next(self._consoles)}.txt").write_text(node.console())
        return found

    def tidy(self, node, is_private):
        if is_private:
            unload(node.guest)
        return not node.guest.emptied

    def retire(self, node):
        if self.options.coverage:
            coverage.collect(node.guest)

    def unload_shared(self):
        if self.is_up("one") and not self.guest().emptied:
            unload(self.guest())


def _set_up(cluster, set_ups):
    cluster.each(lambda node: node.guest.need(*set_ups))
    return [node.guest for node in cluster]


def unload(guest):
    """End all that runs in the guest and unload our modules. The debug kernel then seeks leaks."""
    guest.end_jobs()
    guest.run(["loom-unload"], 120)
    if "DEBUG_KMEMLEAK" in guest.machine.kernel.options():
        leaks = guest.run(["loom-leaks"], 300).stdout
        if leaks:
            raise LoomError(f"Memory was leaked:\n{guest.decode(leaks)}")
