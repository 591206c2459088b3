"""The clusters of a test run: when they boot, how a test is judged by them, and when they end."""

from collections.abc import Callable, Hashable

import pytest

from ..cluster.cluster import Cluster
from ..cluster.node import Node
from ..cluster.plan import Plan
from ..host import LoomError, say


class Pool:
    """A suite with further rules overrides `complaints`, `tidy` and `retire`."""

    SIZE = 2  # the shared clusters that stay up
    KEPT: tuple[Hashable, ...] = ()  # the keys of those that never make room

    def __init__(self) -> None:
        self._shared: dict[Hashable, Cluster] = {}  # the last used comes last
        self._notes: list[str] = []  # during a test, pytest would swallow them
        # These three are the current test's.
        self._private: list[Cluster] = []
        self._used: dict[Cluster, dict[Node, set[object]]] = {}  # with the earlier processes
        self._spoilt: set[Node] = set()

    def _use(self, cluster: Cluster) -> Cluster:
        if cluster not in self._used:
            self._used[cluster] = {}
            cluster.restart([node for node in cluster if node.state != "up"])
            for node in cluster:
                node.new_kernel_log()
                self._used[cluster][node] = set(node.guest.channel.running.values())
        return cluster

    def is_up(self, key: Hashable) -> bool:
        return key in self._shared and all(node.state == "up" for node in self._shared[key])

    def shared(self, key: Hashable, plan: Callable[[], Plan]) -> Cluster:
        """The cluster that earlier tests used under `key`, or a new one."""
        if key not in self._shared:
            idle = [old for old, cluster in self._shared.items() if cluster not in self._used]
            idle = [old for old in idle if old not in self.KEPT]
            if idle and len(self._shared) >= self.SIZE:
                self._end(self._shared.pop(idle[0]))
            self._shared[key] = Cluster(plan(), self._notes.append).__enter__()
        self._shared[key] = self._shared.pop(key)
        return self._use(self._shared[key])

    def private(self, plan: Plan) -> Cluster:
        """One that ends with the test."""
        self._private.append(Cluster(plan, self._notes.append).__enter__())
        return self._use(self._private[-1])

    def complaints(self, node: Node) -> list[str]:
        """What the node says against the test."""
        return node.new_complaints()

    def tidy(self, node: Node, is_private: bool) -> bool:
        """Called on a sound node after each test. Returns whether it can serve another."""
        return True

    def retire(self, node: Node) -> None:
        """Called before a node that is up is ended or booted anew."""

    def _judge(self, node: Node) -> list[str]:
        found = [] if node in self._spoilt else self.complaints(node)
        if found:
            self._spoilt.add(node)
        return found

    def judge(self, report: pytest.TestReport) -> list[str]:
        """Add the kernels' logs to the report, and return the complaints that it lacks."""
        found = []
        for node in (node for cluster in self._used for node in cluster):
            found += [one for one in self._judge(node) if one not in report.longreprtext]
            if log := node.new_kernel_log():
                report.sections.append((f"kernel log of {node.name}", log))
        return found

    def _clear(self, node: Node, earlier: set[object], is_private: bool) -> list[str]:
        """End what the test left running. A node that had a fault is not used again."""
        found, is_sound = [], node not in self._spoilt
        try:
            node.end_capture()
            node.leave("stay")
            if is_sound and node.state == "up":
                for process in node.guest.channel.running.values():
                    if process not in earlier:
                        process.stop()
                is_sound = self.tidy(node, is_private)
        except LoomError as error:
            found, is_sound = [str(error)], False
        found += [one for one in self._judge(node) if one not in found]
        if (found or not is_sound) and node.state == "up":
            self.retire(node)
            node.crash()
        # None is left for the next test.
        return found + [one for one in node.new_complaints() if one not in found]

    def _mend(self, cluster: Cluster) -> list[str]:
        """Clear the test's faults. A cluster for which that fails is not used again."""
        try:
            if cluster.has_faults():
                cluster.fault("clear")
            return []
        except LoomError as error:
            self._shared = {key: one for key, one in self._shared.items() if one is not cluster}
            self._private.append(cluster)
            return [*cluster.new_complaints(), str(error)]

    def end_test(self) -> list[str]:
        found = []
        used, self._used = self._used, {}
        for cluster, earlier in used.items():
            private = cluster in self._private
            lists = cluster.each(lambda node: self._clear(node, earlier.get(node, set()), private))
            found += [complaint for some in lists for complaint in some]
            found += [] if private else self._mend(cluster)
        while self._private:
            self._end(self._private.pop())
        self._spoilt.clear()
        return found

    def _end(self, cluster: Cluster) -> None:
        try:
            for node in cluster:
                if node.state == "up":
                    self.retire(node)
            self._notes += cluster.leave()
        except LoomError as error:
            self._notes.append(str(error))
        finally:
            cluster.close()

    def close(self) -> None:
        for cluster in (*self._private, *self._shared.values()):
            self._end(cluster)
        for note in self._notes:
            say(note)
