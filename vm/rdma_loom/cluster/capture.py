"""`--pcap`: a guest's packets, in a file of the host.

They come over a serial port of their own. The agent can wait for the threads that loom-capture
holds back, so it must not be in their way.
"""

import re
import socket
import threading
from pathlib import Path

from ..guest.guest import Guest
from ..host import LoomError

END_SECONDS = 600
COMMAND = 'set -- /dev/vport*p2; exec loom-capture >"$1"'


class Capture:
    """Give `port` to the guest's Machine. The file is opened at once, and emptied by `start`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.open("ab")
        self.link, self.port = socket.socketpair()
        self.error: OSError | None = None
        self.size = 0
        self.changed = threading.Condition()

    def start(self, guest: Guest) -> None:
        self.port.close()
        if self.path.is_file():
            self.file.truncate(0)
        threading.Thread(target=self._copy, daemon=True).start()
        self.process = guest.start(COMMAND, stdin=True)
        self.process.wait_for_output("capturing\n")

    def _copy(self) -> None:
        while data := self.link.recv(1 << 20):
            try:
                self.file.write(data)
                self.file.flush()
            except OSError as error:
                self.error = error
            with self.changed:
                self.size += len(data)
                self.changed.notify()

    def end(self) -> None:
        """Wait until the file has every packet so far."""
        self.process.write(b"")
        result = self.process.wait(END_SECONDS, check=False)
        sent = re.search(r"^(\d+) bytes$", result.stderr, re.MULTILINE)
        with self.changed:
            if sent and not self.changed.wait_for(lambda: self.size >= int(sent[1]), END_SECONDS):
                raise LoomError(f"{self.path} lacks packets: nothing reads it.")
        if self.error:
            raise LoomError(f"cannot write {self.path}: {self.error.strerror}")
        if result.status:
            raise LoomError(f"{self.path} lacks packets: {result.stderr.splitlines()[-1]}")
