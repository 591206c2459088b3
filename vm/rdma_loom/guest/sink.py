"""Output on its way from guests to one of the launcher's descriptors."""

import os
import queue
import select
import threading
from collections.abc import Callable
from typing import Protocol

MAX_LINE = 1 << 16


class Output(Protocol):
    def put(self, data: bytes, taken: Callable[[bool], None]) -> None:
        """`taken` is called afterwards, from another thread, and told whether more is wanted."""


class Sink:
    """It has a thread of its own, so a slow reader holds up only the processes that write to it.

    The agent waits for each chunk to be taken, which bounds the queue.
    """

    def __init__(self, fd: int, name: str) -> None:
        self.fd = fd
        self.name = name
        self.error: OSError | None = None
        self._queue: queue.Queue[tuple[bytes, Callable[[bool], None]]] = queue.Queue()
        threading.Thread(target=self._drain, daemon=True).start()

    def put(self, data: bytes, taken: Callable[[bool], None]) -> None:
        self._queue.put((data, taken))

    @property
    def idle(self) -> bool:
        return not self._queue.unfinished_tasks

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self.fd, data) :]
            except BlockingIOError:  # the caller's descriptor does not wait
                select.select([], [self.fd], [])

    def _drain(self) -> None:
        while True:
            data, taken = self._queue.get()
            try:
                if not self.error:
                    self._write(data)
            except OSError as error:
                self.error = error
            taken(not self.error)
            self._queue.task_done()


class Labelled:
    """Passes on whole lines, each after a label, so that several nodes' lines do not mix."""

    def __init__(self, sink: Sink, label: str) -> None:
        self._sink = sink
        self._label = f"{label}: ".encode()
        self._begun = b""

    def put(self, data: bytes, taken: Callable[[bool], None]) -> None:
        *lines, self._begun = (self._begun + data).split(b"\n")
        if len(self._begun) >= MAX_LINE:
            lines, self._begun = [*lines, self._begun], b""
        self._sink.put(b"".join(self._label + line + b"\n" for line in lines), taken)

    def end(self) -> None:
        if self._begun:
            self.put(b"\n", lambda _: None)
