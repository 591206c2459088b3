"""Asking a supervisor. A request and its answer are a line of JSON each, on a new connection."""

import json
import socket
from contextlib import suppress
from typing import Any

from ..guest.channel import Channel, GuestLost
from ..host import LoomError
from .place import Place, running


class NotRunning(LoomError):
    pass


def _connect(place: Place) -> socket.socket:
    if link := place.connect():
        return link
    place.show_log()
    others = f" These run: {', '.join(names)}." if (names := running()) else ""
    cure = place.how_to("up", "starts it")
    raise NotRunning(f"the cluster {place.name!r} {place.why_not_up()}. {cure}{others}")


def _exchange(place: Place, link: socket.socket, request: dict[str, Any]) -> dict[str, Any]:
    line = b""
    with suppress(ConnectionError), link.makefile("rb") as stream:
        link.sendall(json.dumps(request).encode() + b"\n")
        line = stream.readline()
    place.show_log()
    if not line.endswith(b"\n"):
        raise NotRunning(f"the cluster {place.name!r} has ended.")
    answer: dict[str, Any] = json.loads(line)
    if "error" in answer:
        raise (GuestLost if answer["lost"] else LoomError)(answer["error"])
    return answer


def ask(place: Place, verb: str, **details: Any) -> dict[str, Any]:
    with _connect(place) as link:
        return _exchange(place, link, {"verb": verb, **details})


def attach(place: Place, node: str) -> Channel:
    """A channel to the node's agent, for one job."""
    link = _connect(place)
    _exchange(place, link, {"verb": "attach", "node": node})
    return Channel(link, lambda why: GuestLost(f"{node}: {why}"))
