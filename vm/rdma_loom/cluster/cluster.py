"""A cluster: its nodes, the networks between them, and the place for their stray files."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

from ..host import LoomError, say, side_by_side
from . import causes, faults, network
from .fabric import Fabric
from .kept import Kept
from .node import Node
from .plan import Plan, choose

Done = TypeVar("Done")
# With more than this, a booting guest is starved until its kernel complains.
BOOTS_A_CPU = 2


class Cluster:
    """A context manager, which boots it. `tell` takes the lines that the user must see."""

    def __init__(self, plan: Plan, tell: Callable[[str], None] = say) -> None:
        self.plan = plan
        self.nodes: list[Node] = []
        self.fabric: Fabric | None = None
        self._tell = tell
        self._stack = ExitStack()

    def __enter__(self) -> "Cluster":
        with self._stack as stack:
            kept = Kept() if self.plan.visit else None
            if kept:
                stack.callback(self._close_kept, kept)
            if self.plan.subnet:
                self.fabric = Fabric(self.plan.subnet, len(self.plan.machines), stack)
            for number, cables in enumerate(network.lay(len(self.plan.machines), stack), 1):
                self.nodes.append(Node(self.plan, number, cables, self.fabric, kept, self._tell))
                stack.callback(self.nodes[-1].close)
            self.restart(self.nodes)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_kept(self, kept: Kept) -> None:
        if line := kept.close():
            self._tell(line)

    def close(self) -> None:
        """At once. What has not been brought to the host by `leave` is lost."""
        self._stack.close()

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, name: str) -> Node:
        if not isinstance(name, str) or name == "all" or "," in name:
            raise LoomError(f"name one node, such as 'node1', and not {name!r}.")
        return self.choose(name)[0]

    def choose(self, wanted: str) -> list[Node]:
        named = {node.name: node for node in self.nodes}
        return [named[name] for name in choose(wanted, len(self.nodes))]

    def each(self, work: Callable[[Node], Done], nodes: Sequence[Node] | None = None) -> list[Done]:
        """On all of the nodes at once."""
        nodes = self.nodes if nodes is None else nodes
        return side_by_side(work, nodes, len(nodes))

    def _in_turn(self, work: Callable[[Node], None], nodes: Sequence[Node]) -> None:
        side_by_side(work, nodes, BOOTS_A_CPU * len(os.sched_getaffinity(0)))

    def restart(self, nodes: Sequence[Node]) -> None:
        self._in_turn(Node.restart, nodes)
        if nodes and self.fabric:
            self._await_subnet()

    def reload(self) -> None:
        self._in_turn(Node.reload, self.nodes)
        if self.fabric:
            self._await_subnet()

    def _await_subnet(self) -> None:
        """A node's set-up cannot wait for it, as the manager's node may not have booted yet."""
        up = [node for node in self.nodes if node.state == "up"]
        if any(node.manages_subnet() for node in up):
            self.each(Node.await_subnet, up)

    def fault(self, words: str, on: str | None = None) -> str:
        """As `loom-fault`. Returns what it prints."""
        given = shlex.split(words)
        printed = faults.apply(given, self.fabric, self.choose(on) if on else None, self.nodes)
        if given[:1] == ["clear"] and "ib" in self.plan.links:
            self._await_subnet()
        return printed

    def has_faults(self) -> bool:
        on_cables = self.fabric and self.fabric.ask("fault", ["list"])
        return bool(on_cables) or any(map(faults.has_own, self.nodes))

    def causes(self) -> list[causes.Cause]:
        """If the commands run as the user, then others' keys and addresses are hidden."""
        reader = self.plan.visit.caller.account.user if self.plan.visit else 0
        return causes.gather(dict(zip(self, self.each(causes.read_node))), self.fabric, reader)

    def why(self) -> str:
        """As `rdma-loom why`."""
        return "".join(f"{line}\n" for line in causes.lines(self.causes()))

    def map(self) -> str:
        """The subnet as SVG."""
        if not self.fabric:
            raise LoomError(f"the cluster has no loom-fabric. {faults.GET_A_FABRIC}")
        return self.fabric.ask("map")

    def leave(self, is_urgent: Callable[[], bool] = lambda: True) -> list[str]:
        """End the user's processes, and bring their files and packets to the host.

        Returns the last complaints. A failure joins them, and is raised only if there are none.
        """
        try:
            try:
                self.each(lambda node: node.leave("end"))
            finally:
                self.each(lambda node: node.end_capture(is_urgent))
        except LoomError as error:
            if complaints := self.new_complaints():
                return [*complaints, str(error)]
            raise
        return self.new_complaints()

    def new_complaints(self) -> list[str]:
        found = [complaint for some in self.each(Node.new_complaints) for complaint in some]
        return found + (self.fabric.new_complaints() if self.fabric else [])
