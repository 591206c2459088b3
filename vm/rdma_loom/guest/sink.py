"""Output on its way from guests to one of the launcher's descriptors."""

import os
import queue
import select
import threading
from collections.abc import Callable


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
        """`taken` is called afterwards, and told whether more is wanted."""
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
