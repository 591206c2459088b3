"""Why packets were dropped and requests failed, from every node's drivers and from loom-fabric."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..host import LoomError
from .fabric import Fabric
from .node import Node

RECORD = re.compile(r"([\d.]+): (?:\w+: )?cause=(\S+) owner=(-?\d+) unnoticed=([01]) (.*)")
PLACE = re.compile(r"\bat (?:LID (\d+)|\[?([\d.]+|[\da-f:.]+)\]?:\d+)\b")
SECRET = re.compile(r"(?<!QP )(?<!P_Key )\b0x[\da-f]+|(?<=wr_id )\d+")  # that is often an address
LOOPBACK = ("127.0.0.1", "::1")
FLUSH = "flush"


@dataclass(frozen=True)
class Cause:
    record: str  # who made it, and when
    name: str = field(compare=False)
    sentence: str = field(compare=False)
    is_unnoticed: bool = field(compare=False)

    def __str__(self) -> str:
        return f"{self.name}: {self.sentence}"


def read_node(node: Node) -> str:
    """A node that has crashed has taken its records along."""
    with suppress(LoomError):
        return node.guest.run(["loom-why"]).stdout
    return ""


def parse(source: str, text: str, names: Mapping[str, str], reader: int) -> list[Cause]:
    """`names` has the node of each LID and address. `reader` is a user's id, or 0 for root."""

    def name(place: re.Match[str]) -> str:
        known = source if place[2] in LOOPBACK else names.get(place[1] or place[2])
        return f"on {known}" if known else place[0]

    causes = []
    for time, cause, owner, unnoticed, sentence in RECORD.findall(text):
        if reader not in (0, int(owner)):
            sentence = SECRET.sub("(hidden)", sentence)
        causes.append(Cause(f"{source} {time}", cause, PLACE.sub(name, sentence), unnoticed == "1"))
    return causes


def gather(records: Mapping[Node, str], fabric: Fabric | None, reader: int) -> list[Cause]:
    """`records` has what `read_node` gave."""
    names: dict[str, str] = {}
    for node, text in records.items():
        names |= dict.fromkeys(re.findall(r"^lid ([1-9]\d*)$", text, re.MULTILINE), node.name)
        for variable, value in node.env.items() if text else ():
            if "_ADDR" in variable:
                names[value] = node.name
    sources = {node.name: text for node, text in records.items()}
    if fabric:
        with suppress(LoomError):  # its end is a complaint of its own
            sources["loom-fabric"] = fabric.ask("why")
    return [one for source, text in sources.items() for one in parse(source, text, names, reader)]


def lines(causes: Iterable[Cause]) -> list[str]:
    """Repeats are counted."""
    counts = Counter(map(str, causes))
    return [f"{line} ({count} times)" if count > 1 else line for line, count in counts.items()]


def worth_telling(causes: Sequence[Cause], has_failed: bool) -> list[Cause]:
    """After a command. If it went well, RC has made up for its losses. Every teardown flushes."""
    return [one for one in causes if one.name != FLUSH and (has_failed or one.is_unnoticed)]
