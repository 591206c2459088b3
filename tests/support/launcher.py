"""The launcher as a process, the way a user starts it."""

import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from rdma_loom import host

PROGRAM = host.VM / "rdma-loom"
SECONDS = 900


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for one in lists for child in one.read_text().split()]


def finish(words, **options):
    """Run it to its end, with no input unless that is given."""
    usual = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": SECONDS}
    return subprocess.run(words, text=True, **(usual | options))


@contextmanager
def started(words, **options):
    """With a pipe for each stream. It is killed on the way out, or when its time is up."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, text=True, bufsize=1, **(pipes | options)) as process:
        deadline = threading.Timer(SECONDS, process.kill)
        deadline.start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.kill()
