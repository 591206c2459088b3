"""A job in a guest whose frames pass to and from another process of the host."""

import signal
import socket
import threading
from collections import Counter, deque
from contextlib import suppress
from typing import BinaryIO

from ..guest import protocol as wire
from ..guest.channel import Channel, GuestLost, Process

STREAMS = (wire.STDOUT, wire.STDERR)
CLIENTS_JOB = 1  # the first of its channel


class Relay(Process):
    """The agent waits for output to be taken, which bounds the frames that wait here.

    What the job leaves running can write on after the client has gone. That is taken and dropped.
    The channel's condition guards the fields.
    """

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, next(channel.jobs), "")
        self._frames: deque[bytes] = deque()
        self._untaken: Counter[int] = Counter()
        self._attached = True
        self._started = False

    def take(self, kind: int, payload: bytes) -> None:
        if kind in STREAMS:
            self._untaken[kind] += 1
        else:
            super().take(kind, payload)
        if self._attached:
            self._frames.append(wire.frame(kind, CLIENTS_JOB, payload))

    def _to_client(self, link: socket.socket) -> None:
        changed = self.channel.changed
        with link, suppress(OSError):
            while True:
                with changed:
                    changed.wait_for(
                        lambda: self._frames or not (self._attached and self.channel.open)
                    )
                    if not self._frames:
                        break
                    frame = self._frames.popleft()
                link.sendall(frame)
            link.shutdown(socket.SHUT_RDWR)

    def _to_guest(self, stream: BinaryIO) -> None:
        for kind, _, payload in wire.frames(stream, wire.MAX_REQUEST):
            with self.channel.changed:
                if kind == wire.SPAWN:
                    self._started = True
                    self.channel.processes[self.job] = self
                elif kind in (wire.OUTPUT_TAKEN, wire.CLOSE_OUTPUT):
                    self._untaken[payload[0]] -= 1
            self.channel.send(kind, self.job, payload)

    def _drop_output(self) -> None:
        with suppress(GuestLost):
            if self.status is None:  # the client was killed
                self.kill(signal.SIGHUP)
                self.channel.send(wire.INPUT, self.job, b"")
            while not self.output_ended:
                self.channel.wait(lambda: self.output_ended or self._untaken.total() > 0, None)
                with self.channel.changed:
                    streams, self._untaken = self._untaken.elements(), Counter()
                for stream in streams:
                    self.channel.send(wire.OUTPUT_TAKEN, self.job, bytes([stream]))

    def serve(self, link: socket.socket, stream: BinaryIO) -> None:
        """Returns when the client has gone. `stream` reads from `link`."""
        threading.Thread(target=self._to_client, args=[link.dup()], daemon=True).start()
        with suppress(OSError, GuestLost):
            self._to_guest(stream)
        with self.channel.changed:
            self._attached = False
            self.channel.changed.notify_all()
        if self._started:
            threading.Thread(target=self._drop_output, daemon=True).start()
