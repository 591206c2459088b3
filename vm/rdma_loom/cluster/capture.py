"""`--pcap`: a guest's packets, in a file of the host.

They come over a serial port of their own. The agent can wait for the threads that loom-capture
holds back, so it must not be in their way.
"""

import re
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from ..guest.guest import Guest
from ..host import LoomError

POLL_SECONDS = 0.01
STALL_SECONDS, URGENT_SECONDS = 600, 10
# It leaves the set-ups' cgroup, which a reload empties.
COMMAND = 'echo 0 >/sys/fs/cgroup/cgroup.procs; set -- /dev/vport*p2; exec loom-capture >"$1"'


class Capture:
    """Give `port` to a guest's Machine. It can then fill one file after another."""

    def __init__(self) -> None:
        self.link, self.port = socket.socketpair()
        self.error: OSError | None = None
        self.size = 0
        threading.Thread(target=self._copy, daemon=True).start()

    def start(self, guest: Guest, file: BinaryIO) -> None:
        """A regular file is emptied. It stays the caller's to close."""
        self.file, self.path = file, Path(file.name)
        self.size, self.error = 0, None
        if self.path.is_file():
            file.truncate(0)
        self.process = guest.start(COMMAND, stdin=True)
        self.process.wait_for_output("capturing\n")

    def _copy(self) -> None:
        with self.link:
            while data := self.link.recv(1 << 20):
                try:
                    self.file.write(data)
                    self.file.flush()
                except OSError as error:
                    self.error = error
                except ValueError:  # it was closed when the guest was lost
                    pass
                self.size += len(data)

    def _has_all(self) -> bool:
        if not self.process.channel.wait(lambda: self.process.status is not None, POLL_SECONDS):
            return False
        time.sleep(POLL_SECONDS)
        sent = re.search(r"^(\d+) bytes$", self.process.result().stderr, re.MULTILINE)
        return not sent or self.size >= int(sent[1])

    def end(self, is_urgent: Callable[[], bool]) -> None:
        """Wait until the file has every packet so far, or its reader stalls while `is_urgent`."""
        self.process.write(b"")
        size, grown = self.size, time.monotonic()
        while not self._has_all():
            if self.size != size:
                size, grown = self.size, time.monotonic()
            elif time.monotonic() - grown > (URGENT_SECONDS if is_urgent() else STALL_SECONDS):
                raise LoomError(f"{self.path} lacks packets: nothing reads it.")
        if self.error:
            raise LoomError(f"cannot write {self.path}: {self.error.strerror}")
        if self.process.status:
            why = self.process.result().stderr.splitlines()[-1]
            raise LoomError(f"{self.path} lacks packets: {why}")
