"""What a command inherits from whoever asked for it: variables, identity and the current folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..build import userspace
from ..guest import protocol as wire
from ..guest.guest import OUR_PROGRAMS
from ..toolbox import tools

ADMINISTRATORS_PATH = ("/usr/local/sbin", "/usr/sbin", "/sbin")


def _umask() -> int:
    """Unlike os.umask, this does not change it for a moment under the other threads."""
    return int(Path("/proc/self/status").read_text().partition("\nUmask:")[2].split()[0], 8)


@dataclass(frozen=True)
class Caller:
    folder: Path
    as_user: bool  # and not as root
    given: Mapping[str, str]  # these override even the guest's variables
    inherited: Mapping[str, str] = field(repr=False)
    sanitizes: bool = False

    @property
    def account(self) -> wire.Account:
        if not self.as_user:
            return wire.Account(mask=_umask())
        return wire.Account(os.getuid(), [os.getgid(), *os.getgroups()], _umask())

    def environment(self, guest: Mapping[str, str]) -> dict[str, str]:
        """With the guest's LOOM_ variables. The toolbox comes after the host on PATH."""
        env = dict(self.inherited)
        # Its make cannot reach the job server of a make on the host.
        if "--jobserver" in env.get("MAKEFLAGS", ""):
            words = env["MAKEFLAGS"].split(" ")
            env["MAKEFLAGS"] = " ".join(w for w in words if not w.startswith("--jobserver"))
        env |= {name: value for name, value in guest.items() if name.startswith("LOOM_")}
        if "LOOM_IB_DEV" in guest:  # where scripts such as ibswitches look for ibnetdiscover
            env.setdefault("IBPATH", str(tools.ROOT / "usr/sbin"))
        env |= self.given
        path = env.get("PATH", os.defpath).split(":")
        path += [folder for folder in ADMINISTRATORS_PATH if folder not in path]
        return env | {"PATH": ":".join([OUR_PROGRAMS, *path, tools.PATH])}

    def request(
        self,
        guest: Mapping[str, str],
        words: Sequence[str],
        throttled: bool = False,
        terminal: os.terminal_size | None = None,
    ) -> bytes:
        env = self.environment(guest)
        if self.sanitizes and words:
            words = [str(userspace.PROGRAMS / "loom-sanitize"), "--", *words]
        return wire.spawn(
            words, env, self.folder, self.account, throttled, for_user=True, terminal=terminal
        )
