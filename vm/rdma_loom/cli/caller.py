"""What a command inherits from whoever ran the launcher: variables, identity and standard input."""

import os
import select
import signal
import termios
import threading
import time
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from ..guest import protocol as wire
from ..guest.channel import Process
from ..guest.guest import OUR_PROGRAMS
from ..host import LoomError
from ..toolbox import tools

ADMINISTRATORS_PATH = ("/usr/local/sbin", "/usr/sbin", "/sbin")
BACKGROUND_SECONDS = 0.2


def hold_standard_descriptors() -> None:
    """Keep a closed one from becoming some other file. Reading or writing it still fails."""
    for fd, wrong_way in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(fd)
        except OSError:
            os.set_inheritable(os.open(os.devnull, wrong_way), True)


def variables(settings: Sequence[str]) -> dict[str, str]:
    """Those that `--env` gives."""
    env = {}
    for setting in settings:
        name, given, value = setting.partition("=")
        if not name or not (given or name in os.environ):
            raise LoomError(f"--env {setting}: that is not set. Give it as NAME=VALUE.")
        env[name] = value if given else os.environ[name]
    return env


def environment(guest: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The caller's, with the guest's LOOM_ variables. The toolbox comes after the host on PATH."""
    # Python may have set LC_CTYPE for itself since it started.
    with open("/proc/self/environ", "rb") as initial:
        settings = (os.fsdecode(setting).partition("=") for setting in initial.read().split(b"\0"))
    env = {name: value for name, _, value in settings if name}
    # Its make cannot reach the job server of a make on the host.
    if "--jobserver" in env.get("MAKEFLAGS", ""):
        words = env["MAKEFLAGS"].split(" ")
        env["MAKEFLAGS"] = " ".join(word for word in words if not word.startswith("--jobserver"))
    env |= {name: value for name, value in guest.items() if name.startswith("LOOM_")}
    env |= given
    path = env.get("PATH", os.defpath).split(":")
    path += [folder for folder in ADMINISTRATORS_PATH if folder not in path]
    return env | {"PATH": ":".join([OUR_PROGRAMS, *path, tools.PATH])}


def account(as_caller: bool) -> wire.Account:
    mask = os.umask(0o022)
    os.umask(mask)
    if not as_caller:
        return wire.Account(mask=mask)
    return wire.Account(os.getuid(), [os.getgid(), *os.getgroups()], mask)


def _read_input() -> bytes:
    while True:
        try:
            select.select([0], [], [])
            return os.read(0, wire.MAX_PAYLOAD)
        except BlockingIOError:  # another reader was quicker
            continue
        except OSError:
            # A terminal's input belongs to the job in the foreground, which this may become.
            if not os.isatty(0):
                return b""
            time.sleep(BACKGROUND_SECONDS)


def forward_input(process: Process) -> None:
    def forward() -> None:
        # With this blocked, a read from the background fails, and does not stop the launcher.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
        with suppress(LoomError):
            while process.status is None and (data := _read_input()):
                process.write(data)
            process.write(b"")

    threading.Thread(target=forward, daemon=True).start()


@contextmanager
def raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    try:
        tty.setraw(0)
        yield
    finally:
        with suppress(termios.error):  # it has hung up
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
