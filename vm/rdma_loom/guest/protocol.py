"""The frames that pass between the launcher and a guest's agent, userspace/guest/loom-agent."""

import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

HEADER = struct.Struct("<BII")  # kind, job, length of the payload
MAX_PAYLOAD = 1 << 16

# To the guest.
SPAWN = 1  # see spawn()
INPUT = 2  # for standard input; empty at its end
SIGNAL = 3  # one byte
READ = 4  # a path; answered like a job that prints the file
OUTPUT_TAKEN = 5  # STDOUT or STDERR, as one byte: a frame of that stream has been written
CLOSE_OUTPUT = 6  # the same: nothing reads that stream any more
KEEP_FRESH = 7  # the path of the overlay that must follow the host's edits

# To the launcher.
READY = 16
STDOUT = 17
STDERR = 18
INPUT_TAKEN = 19
EXIT = 20  # one byte: the status as a shell reports it
OUTPUT_ENDED = 21  # the job's last frame

KERNEL_LOG = "/dev/kmsg"  # reading it gives the records since it was last read
BUSYBOX = "/run/loom/busybox"  # in the guest's memory, whatever has been mounted


class Account(NamedTuple):
    user: int = 0
    groups: Sequence[int] = ()  # the first is the primary one
    mask: int = 0o022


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
