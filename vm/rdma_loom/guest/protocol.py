"""The frames that pass between the launcher and a guest's agent, userspace/guest/loom-agent."""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

HEADER = struct.Struct("<BII")  # kind, job, length of the payload
MAX_PAYLOAD = 1 << 16
MAX_REQUEST = 16 << 20  # of SPAWN

# To the guest.
SPAWN = 1  # see spawn()
INPUT = 2  # for standard input; empty at its end
SIGNAL = 3  # one byte
READ = 4  # a path; answered like a job that prints the file
OUTPUT_TAKEN = 5  # STDOUT or STDERR, as one byte: a frame of that stream has been written
CLOSE_OUTPUT = 6  # the same: nothing reads that stream any more
KEEP_FRESH = 7  # the path of the overlay that must follow the host's edits
ALLOW_LOGINS = 8  # spawn() with no words: what a command from `ssh` becomes. Answered like a job.
KERNEL_LOG = 9  # answered like a job that prints the records since it was last asked

# To the launcher.
READY = 16
STDOUT = 17
STDERR = 18
INPUT_TAKEN = 19
EXIT = 20  # one byte: the status as a shell reports it
OUTPUT_ENDED = 21  # the job's last frame

BUSYBOX = "/run/loom/busybox"  # in the guest's memory, whatever has been mounted


class Account(NamedTuple):
    user: int = 0
    groups: Sequence[int] = ()  # the first is the primary one
    mask: int = 0o022


def frame(kind: int, job: int, payload: bytes) -> bytes:
    return HEADER.pack(kind, job, len(payload)) + payload


def frames(stream: BinaryIO, limit: int = MAX_PAYLOAD) -> Iterator[tuple[int, int, bytes]]:
    """The kind, job and payload of each, until the stream ends or breaks the limit."""
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        kind, job, size = HEADER.unpack(header)
        if size > limit or len(payload := stream.read(size)) != size:
            return
        yield kind, job, payload


def spawn(
    words: Sequence[str],
    env: Mapping[str, str],
    folder: Path | str,
    account: Account = Account(),
    throttled: bool = False,
    *,
    for_user: bool = False,
    terminal: os.terminal_size | None = None,
) -> bytes:
    """The payload that starts a process. Each field is a letter, a value and a zero byte.

    `throttled` output waits for OUTPUT_TAKEN. A process `for_user` may lock any amount of memory,
    is the first to be killed for lack of it, and joins the cgroup that vm/guest/leave empties.
    """
    fields = [f"a{word}" for word in words] + [f"e{name}={env[name]}" for name in env]
    fields += [f"d{folder}", f"c/sys/fs/cgroup/{'command' if for_user else 'jobs'}"]
    fields += [f"u{account.user}", f"m{account.mask}", *(f"g{group}" for group in account.groups)]
    fields += ["t"] * throttled + ["f"] * for_user
    fields += [f"r{terminal.lines}", f"w{terminal.columns}"] if terminal else []
    if any("\0" in field for field in fields):
        raise ValueError("a process cannot be given a zero byte")
    return b"".join(os.fsencode(field) + b"\0" for field in fields)
