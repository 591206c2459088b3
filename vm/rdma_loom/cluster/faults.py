"""Where a fault is carried out: by loom-fabric, or by `loom-fault` in a node."""

from collections.abc import Sequence

from ..host import LoomError
from .fabric import Fabric
from .node import Node

OF_A_NODE = ("request", "cut", "stall", "resume", "port", "adapter", "event", "sa")
GET_A_FABRIC = "It takes `--link ib`, with several nodes or with `--topology star`."


def has_own(node: Node) -> bool:
    """loom-fault keeps how to undo them where the host can look."""
    return node.state == "up" and (node.guest.scratch / ".faults").exists()


def _in_node(node: Node, words: Sequence[str]) -> str:
    done = node.guest.run(["loom-fault", *words], check=False)
    if done.status:
        raise LoomError(f"{node}: {done.stderr.strip()}")
    return done.stdout


def apply(
    words: Sequence[str], fabric: Fabric | None, on: Sequence[Node] | None, nodes: Sequence[Node]
) -> str:
    """The fabric is asked directly, so that its cables obey whatever state the nodes are in."""
    if words[:1] in (["clear"], ["list"]):
        printed = fabric.ask("fault", words) if fabric else ""
        for node in filter(has_own, on or nodes):
            lines = _in_node(node, ["--here", *words]).splitlines()
            printed += "".join(f"--on {node} {line}\n" for line in lines)
        return printed
    if fabric and not (words and words[0] in OF_A_NODE):
        if on:
            raise LoomError("the nodes of a cable's fault come last, as in `loss 2% node1`.")
        return fabric.ask("fault", words)
    return "".join(_in_node(node, words) for node in on or nodes[:1])
