"""Topology files for tests, and the graph in any output of ibnetdiscover."""

import os
import re
from pathlib import Path

OWN = Path(__file__).parent.parent / "fabric/topologies"
# Files of other people's can be tried too.
FOLDERS = [OWN, *map(Path, filter(None, [os.environ.get("LOOM_TOPOLOGIES")]))]
FILES = [file for one in FOLDERS for file in sorted(one.iterdir()) if file.suffix != ".md"]
LISTED = re.compile(
    r"^(?:CA|SW) +\d+ +(\d+) (0x\w+) +(\d+x) +(\w+) - "
    r"\w+ +\d+ +(\d+) (0x\w+) \( '(.*)' - '(.*)' \)",
    re.MULTILINE,
)
NODE = re.compile(
    r'^(?:Switch|Ca|Hca)\s+(\d+) "(.*?)"(?:[^"\n]*"(.*)")?.*\n((?:\[.*\n)*)', re.MULTILINE
)
LINK = re.compile(r'^\[(\d+)\][^"\n]*"(.*?)"\[(\d+)\](?:.* (\d+)x(\w+)$)?', re.MULTILINE)


def listed_graph(text):
    """Of `ibnetdiscover -p`."""
    return set(LISTED.findall(text))


def plain_graph(text, by_description=False):
    """Each node's size and description, and each cable's rate: the lesser that its ends give."""
    nodes = NODE.findall(text)
    names = {name: about if by_description else name for _, name, about, _ in nodes}
    sizes = {names[name]: (int(ports), about or name) for ports, name, about, _ in nodes}
    rates = {}
    for _, name, _, links in nodes:
        for port, far, far_port, lanes, speed in LINK.findall(links):
            cable = frozenset([(names[name], port), (names[far], far_port)])
            rate = (int(lanes or 4), speed or "QDR")
            rates[cable] = min(rate, rates.get(cable, rate))
    return sizes, rates
