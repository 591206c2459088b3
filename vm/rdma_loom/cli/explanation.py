"""The causes that `--sanitize` prints after a command's own output."""

from collections.abc import Callable, Sequence

from ..cluster import causes
from ..cluster.causes import Cause
from ..host import say

MAX_LINES = 20


class Explanation:
    """`ask` gives a cluster's causes. Those that it has now are not the command's."""

    def __init__(self, ask: Callable[[], Sequence[Cause]]) -> None:
        self._ask = ask
        self._earlier = set(ask())
        self._lines: list[str] = []

    def take(self, has_failed: bool) -> None:
        """While the cluster is still up."""
        new = [cause for cause in self._ask() if cause not in self._earlier]
        self._lines = causes.lines(causes.worth_telling(new, has_failed))

    def print(self) -> None:
        """The first of each kind go first: one mistake can bring about many of another kind."""
        firsts = {line.partition(":")[0]: line for line in reversed(self._lines)}.values()
        shown = set([*firsts, *(line for line in self._lines if line not in firsts)][:MAX_LINES])
        for line in filter(shown.__contains__, self._lines):
            say(f"why: {line}")
        if more := len(self._lines) - len(shown):
            say(f"why: and {more} more. On a cluster that lasts, `rdma-loom why` lists all.")
