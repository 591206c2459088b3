"""loom-fabric, the host's process that makes one InfiniBand subnet of a cluster's nodes."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .. import host
from ..build import userspace
from ..host import LoomError

STAR, FAT_TREE = "star", "fat-tree:"
ANSWER_SECONDS = 90


@dataclass(frozen=True)
class Subnet:
    topology: str = STAR  # a name, or the whole path of a file
    places: Sequence[str] = ()
    program: Path = userspace.PROGRAMS / "loom-fabric"


def _message(output: bytes) -> str:
    return host.printable(output).strip().removeprefix("loom-fabric: ")


class Fabric:
    """It is listening once this is made. `stack` ends it, and so does the end of this process."""

    def __init__(self, subnet: Subnet, nodes: int, stack: ExitStack) -> None:
        if not subnet.program.exists():
            raise LoomError(f"{subnet.program} has not been built. Run this without --no-build.")
        self._program = str(subnet.program)
        self._has_complained = False
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rdma-loom-"))
        # The path of a socket must be short, whatever $TMPDIR is.
        self._folder = os.open(folder, os.O_PATH)
        stack.callback(os.close, self._folder)
        self._socket = f"/proc/self/fd/{self._folder}/fabric"
        self._log = Path(folder, "log")

        words = [self._program, "serve", "--follow-input", f"--socket={self._socket}"]
        words += [f"--nodes={nodes}", f"--topology={subnet.topology}"]
        words += [f"--place={place}" for place in subnet.places]
        with self._log.open("wb") as log:
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            self.process = host.start(words, stderr=log, pass_fds=[self._folder], **pipes)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        assert self.process.stdout
        if not self.process.stdout.readline():
            self.process.wait()
            raise LoomError(_message(self._log.read_bytes()))

    def connect(self) -> socket.socket:
        """A trunk for one boot of a guest."""
        trunk = socket.socket(socket.AF_UNIX)
        try:
            trunk.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            trunk.connect(self._socket)
        except OSError as error:
            trunk.close()
            raise LoomError(f"cannot reach loom-fabric: {error.strerror}") from None
        return trunk

    def ask(self, command: str, words: Sequence[str] = ()) -> str:
        try:
            done = subprocess.run(
                [self._program, command, f"--socket={self._socket}", *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=[self._folder],
                timeout=ANSWER_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise LoomError(f"loom-fabric did not answer within {ANSWER_SECONDS} s") from None
        if done.returncode:
            raise LoomError(_message(done.stderr))
        return done.stdout.decode()

    def new_complaints(self) -> list[str]:
        if self._has_complained or self.process.poll() is None:
            return []
        self._has_complained = True
        last = host.tail(_message(self._log.read_bytes()), 80)
        return [f"loom-fabric has ended with status {self.process.returncode}:\n{last}"]
