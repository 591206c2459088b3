"""How the user's command sees the host's files, and where its writes go.

A guest boots on an overlay that caches the host's root. Once it has been set up, other views are
mounted over that:

- the current folder and those of `--rw` are the host's own, written through;
- the rest, but for the system folders, lies on a second overlay that follows the host's edits.

What is written to an overlay outside the system folders is copied to the host at the end.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..guest import protocol as wire
from ..guest.guest import Guest
from ..guest.qemu import Export
from ..host import VM, LoomError, reaches_guests
from ..toolbox import tools

ROOT = Path("/")
SYSTEM = ("bin", "boot", "etc", "lib", "lib32", "lib64", "libx32", "sbin", "snap", "usr", "var")
CACHED, LIVE = "/run/loom/cached", "/run/loom/live"
MAX_THROUGH = 16  # each takes one of the guest's 32 PCI slots
LEAVE_SECONDS = 1800
# A command expects these folders to be there, and on a desktop they lie under /run.
NAMED_FOLDERS = ("XDG_RUNTIME_DIR", "TMPDIR")


def _script(guest: Guest, name: str, words: Sequence[str | Path], seconds: int) -> None:
    """busybox's shell needs nothing of the host's, so it cannot be hidden by what is mounted."""
    script = (VM / "guest" / name).read_text()
    process = guest.start([wire.BUSYBOX, "sh", "-c", script, name, *words], cwd="/")
    process.command = f"vm/guest/{name}"
    process.wait(seconds)


def _pattern(folder: Path) -> str:
    """What matches just this folder in find's -path, when that starts from the root."""
    return "." + re.sub(r"[][*?\\]", r"\\\g<0>", str(folder)).rstrip("/")


def check_current(folder: Path) -> None:
    if not reaches_guests(folder):
        raise LoomError(f"a guest cannot see {folder}. Run this from another folder.")


@dataclass(frozen=True)
class Files:
    current: Path
    discard: bool
    writable: Sequence[Path]

    def __post_init__(self) -> None:
        check_current(self.current)
        for folder in self.writable:
            if not folder.is_dir() or folder == ROOT:
                raise LoomError(f"{str(folder)!r} is not a folder below /")
            if not reaches_guests(folder):
                raise LoomError(f"cannot share {folder}: a guest has its own /{folder.parts[1]}")
        if len(self.through) > MAX_THROUGH:
            raise LoomError(f"at most {MAX_THROUGH} folders can be shared. Name a parent.")
        if self.discard and set(self.writable) & {self.current, *self.current.parents}:
            raise LoomError("--discard keeps the current folder unchanged, but --rw includes it.")

    @property
    def through(self) -> list[Path]:
        """The root is never among them: that would give the guest all of the host."""
        folders = {*self.writable, *([] if self.discard else [self.current])} - {ROOT}
        return sorted(one for one in folders if not set(one.parents) & folders)

    def exports(self, kept: Path) -> list[Export]:
        through = (Export(f"rw{number}", folder) for number, folder in enumerate(self.through))
        return [Export("live", ROOT, writable=False), Export("kept", kept), *through]

    def _live(self) -> list[Path]:
        """People also work under /var and /usr, at home or in the current folder."""
        wanted = [path for path in ROOT.iterdir() if path.name not in SYSTEM]
        wanted += [Path(os.environ.get("HOME", "/")).resolve(), Path("/var/tmp"), self.current]
        real = (path for path in wanted if os.path.isdir(path) and not path.is_symlink())
        folders = set(filter(reaches_guests, real)) - {ROOT}
        above = folders | set(self.through)
        return [f for f in folders if f not in self.through and not set(f.parents) & above]

    def enter(self, guest: Guest, owner: int, env: Mapping[str, str]) -> None:
        mounts = [("bind", f"{LIVE}{folder}", folder) for folder in self._live()]
        mounts += [("through", f"rw{number}", folder) for number, folder in enumerate(self.through)]
        # These stay as they were while the guest was set up. The toolbox is slow without a cache.
        unchanging = (tools.ROOT, guest.machine.kernel.root)
        mounts += [("bind", f"{CACHED}{folder}", folder) for folder in unchanging]
        mounts.append(("bind", "/run/loom/scratch", guest.scratch))
        for folder in {Path(env[name]) for name in NAMED_FOLDERS if name in env}:
            if folder.parent.is_relative_to("/run") or folder.parent.is_relative_to("/dev/shm"):
                mounts.append(("new", "", folder.resolve()))
        mounts.sort(key=lambda mount: mount[2])
        _script(guest, "enter", [str(owner), *(word for mount in mounts for word in mount)], 120)
        guest.channel.send(wire.KEEP_FRESH, 0, LIVE.encode())
        self.give_devices(guest, owner)

    def give_devices(self, guest: Guest, owner: int) -> None:
        if owner:
            script = f"[ ! -d /dev/infiniband ] || chown -R {owner} /dev/infiniband"
            guest.run([wire.BUSYBOX, "sh", "-c", script], cwd="/")

    def leave(self, guest: Guest, how: Literal["end", "crash", "stay"]) -> None:
        """vm/guest/leave says what each way does."""
        discarded = _pattern(self.current) if self.discard else ""
        system = [_pattern(ROOT / name) for name in SYSTEM]
        _script(guest, "leave", [how, tools.ROOT / "usr/bin/cp", discarded, *system], LEAVE_SECONDS)

    def sync(self, guest: Guest) -> None:
        """Bring mapped files to the host, while the processes that have them go on."""
        if mounts := [f"/run/loom/through.rw{number}" for number in range(len(self.through))]:
            guest.run([wire.BUSYBOX, "sync", "-f", *mounts], LEAVE_SECONDS, cwd="/")
