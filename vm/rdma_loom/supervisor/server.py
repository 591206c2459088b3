"""A supervisor: it serves the requests for one cluster, and ends it when asked or forgotten."""

import dataclasses
import json
import os
import select
import shlex
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, BinaryIO

from ..build import modules
from ..cluster.cluster import Cluster
from ..cluster.node import Node
from ..guest.channel import GuestLost
from ..host import LoomError, say
from .place import Place
from .relay import Relay

Answer = dict[str, Any]
TICK_SECONDS = 0.2
LAST_ANSWER_SECONDS = 2
MAX_REQUEST = 1 << 16
MAX_CLIENTS = 256  # each takes two descriptors, and a process may have only 1,024
CREDENTIALS = struct.Struct("iII")
LOOKING = ("describe", "complaints")  # watching a cluster does not keep it alive


def _is_ours(link: socket.socket) -> bool:
    peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
    return bool(CREDENTIALS.unpack(peer)[1] == os.getuid())


class Supervisor:
    def __init__(self, cluster: Cluster, place: Place, idle: int, lifetime: int | None) -> None:
        self._cluster = cluster
        self._place = place
        self._idle = idle
        self._lifetime = lifetime
        self._lock = threading.Lock()  # guards the next four
        self._undelivered: list[str] = []  # complaints whose client had gone
        self._clients: set[threading.Thread] = set()
        self._users = 0
        self._used = self._begun = time.monotonic()
        self._down_is_wanted = False
        self._ended: Future[list[str]] = Future()

    def _describe(self) -> Answer:
        def describe(node: Node) -> Answer:
            with suppress(LoomError):
                if node.state == "up":
                    return {"state": "up", "env": node.env}
            return {"state": node.state, "env": {}}

        visit = self._cluster.plan.visit
        assert visit
        return {
            "pid": os.getpid(),
            "kernel": self._cluster.plan.machines[0].kernel.release,
            "idle": self._idle,
            "folders": [str(folder) for folder in (visit.files.current, *visit.files.through)],
            "as_user": visit.caller.as_user,
            "given": visit.caller.given,
            "sanitizes": visit.caller.sanitizes,
            "nodes": {node.name: describe(node) for node in self._cluster},
        }

    def _complaints(self) -> Answer:
        with self._lock:
            earlier, self._undelivered = self._undelivered, []
        return {"complaints": earlier + self._cluster.new_complaints()}

    def _settle(self, nodes: list[str]) -> Answer:
        self._cluster.each(Node.sync, [self._cluster[name] for name in nodes])
        return self._complaints()

    def _crash(self, nodes: str) -> Answer:
        self._cluster.each(Node.crash, self._cluster.choose(nodes))
        return self._complaints()

    def _restart(self, nodes: str) -> Answer:
        self._cluster.restart(self._cluster.choose(nodes))
        return self._complaints()

    def _reload(self) -> Answer:
        modules.build(self._cluster.plan.machines[0].kernel)
        self._cluster.reload()
        return self._complaints()

    def _fault(self, words: list[str], on: str | None) -> Answer:
        return {"printed": self._cluster.fault(shlex.join(words), on=on)}

    def _down(self) -> Answer:
        self._down_is_wanted = True
        return {"complaints": self._ended.result()}

    def _answer(self, link: socket.socket, stream: BinaryIO, verb: str, **details: Any) -> None:
        verbs: dict[str, Callable[..., Answer]] = {
            "describe": self._describe,
            "complaints": self._complaints,
            "settle": self._settle,
            "crash": self._crash,
            "restart": self._restart,
            "reload": self._reload,
            "fault": self._fault,
            "map": lambda: {"printed": self._cluster.map()},
            "why": lambda: {"printed": self._cluster.why()},
            "causes": lambda: {"causes": list(map(dataclasses.astuple, self._cluster.causes()))},
            "down": self._down,
        }
        relay, answer = None, {}
        try:
            if len(self._clients) > MAX_CLIENTS and verb == "attach":
                raise LoomError(f"a cluster runs at most {MAX_CLIENTS} commands at once.")
            if verb == "attach":
                relay = Relay(self._cluster[details["node"]].guest.channel)
            elif verb in verbs:
                answer = verbs[verb](**details)
            else:
                raise LoomError(f"the cluster is of another release. {self._place.how_to('down')}")
        except (LoomError, OSError) as error:
            answer = {"error": str(error), "lost": isinstance(error, GuestLost)}
        try:
            link.sendall(json.dumps(answer).encode() + b"\n")
        except OSError:
            with self._lock:
                self._undelivered += answer.get("complaints", ())
            return
        if relay:
            relay.serve(link, stream)

    def _count_user(self, change: int) -> None:
        with self._lock:
            self._users += change
            self._used = time.monotonic() if change else self._used

    def _serve_client(self, link: socket.socket) -> None:
        uses = False
        try:
            with link, link.makefile("rb") as stream:
                if _is_ours(link) and (line := stream.readline(MAX_REQUEST)):
                    request = json.loads(line)
                    uses = request["verb"] not in LOOKING
                    self._count_user(uses)
                    self._answer(link, stream, **request)
        finally:
            self._count_user(-uses)
            with self._lock:
                self._clients.remove(threading.current_thread())

    def _why_end(self, is_signalled: bool) -> str | None:
        with self._lock:
            now = time.monotonic()
            if not self._users and now - self._used > self._idle:
                return f"after {self._idle} s without use"
        if self._lifetime and now - self._begun > self._lifetime:
            return f"at its timeout of {self._lifetime} s"
        return "on a signal" if is_signalled else None

    def _end(self) -> None:
        """Whoever asked for it gets the complaints. Otherwise they wait in the log."""
        try:
            last = self._cluster.leave()
            with self._lock:
                complaints, self._undelivered = self._undelivered + last, []
        except LoomError as error:
            self._cluster.close()
            self._ended.set_exception(error)
            complaints = [str(error)]
        else:
            self._cluster.close()
            self._ended.set_result(complaints)
        deadline = time.monotonic() + LAST_ANSWER_SECONDS
        while self._clients and time.monotonic() < deadline:
            time.sleep(0.01)
        for complaint in self._undelivered if self._down_is_wanted else complaints:
            say(complaint)

    def _accept(self, listener: socket.socket) -> None:
        try:
            link = listener.accept()[0]
        except OSError:  # there is no descriptor until another client has gone
            time.sleep(TICK_SECONDS)
            return
        client = threading.Thread(target=self._serve_client, args=[link], daemon=True)
        with self._lock:
            client.start()
            self._clients.add(client)

    def serve(self, listener: socket.socket, signals: Sequence[int]) -> None:
        try:
            while not self._down_is_wanted:
                if why := self._why_end(bool(signals)):
                    say(f"the cluster {self._place.name!r} ended {why}")
                    break
                if select.select([listener], [], [], TICK_SECONDS)[0]:
                    self._accept(listener)
        finally:
            listener.close()
            self._end()
