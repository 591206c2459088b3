"""The command line of rdma-loom."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ..guest.channel import GuestLost
from ..host import LoomError, reaches_guests, say
from . import caller, doctor, session, signals
from .tasks import add_kernel_options

EXIT_KERNEL_FAULT = 123
EXIT_TIMEOUT = 124
EXIT_FAILED = 125
LINKS = ("siw", "roce", "ib", "sa", "cm", "ucma")
EPILOG = f"""The exit status is the command's own; or {EXIT_KERNEL_FAULT} if a guest's kernel
panicked, hung or reported a fault, {EXIT_TIMEOUT} on a timeout, and {EXIT_FAILED} if rdma-loom
itself failed."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_FAILED, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _links(text: str) -> list[str]:
    links = [] if text == "none" else text.split(",")
    for link in links:
        if link not in LINKS:
            raise argparse.ArgumentTypeError(f"{link!r} is not one of {', '.join(LINKS)}, none")
    return links


def _folder(text: str) -> Path:
    folder = Path(text).resolve()
    if not folder.is_dir() or folder == Path("/"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder below /")
    if not reaches_guests(folder):
        raise argparse.ArgumentTypeError(f"a guest has its own /{folder.parts[1]}")
    return folder


def _bounded(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return int(text)

    return number


def _add_guest_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--link", type=_links, default="siw", help=f"any of {','.join(LINKS)}; default: siw")
    add("--nodes", type=int, choices=(1, 2), default=1, help="guests, joined by cables")
    add("--rw", type=_folder, action="append", default=[], metavar="DIR", help="also write here")
    add("--discard", action="store_true", help="keep the current folder unchanged")
    add("--user", action="store_true", help="run as you, and not as root")
    add("--env", action="append", default=[], metavar="NAME[=VALUE]", help="set a variable")
    add("--pcap", type=Path, metavar="FILE", help="capture the first guest's network traffic")
    add("--stock", action="store_true", help="use the in-tree rdma_ucm and siw")
    add("--no-build", action="store_true", help="use the modules and tools as last built")
    add("--cpus", type=_bounded(1, 64), default=2, metavar="N", help="default: 2")
    add("--memory", type=_bounded(256, 1 << 20), default=2048, metavar="MIB", help="default: 2048")
    add_kernel_options(parser)


def parser() -> argparse.ArgumentParser:
    top = Parser(prog="rdma-loom", description="Run programs in guests with software RDMA links.")
    commands = top.add_subparsers(required=True, metavar="{run,shell,doctor}")

    run = commands.add_parser("run", help="run a command in each guest", epilog=EPILOG)
    _add_guest_options(run)
    # Time at gdb's prompt would count against the timeout.
    either = run.add_mutually_exclusive_group()
    either.add_argument("--gdb", action="store_true", help="attach gdb to the first guest's kernel")
    either.add_argument("--timeout", type=_bounded(1, 1 << 20), metavar="SECONDS")
    run.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    run.set_defaults(run=session.run)

    shell = commands.add_parser("shell", help="open a shell in the first guest")
    _add_guest_options(shell)
    shell.set_defaults(run=session.shell, gdb=False, timeout=None)

    check = commands.add_parser("doctor", help="say what is missing, and how to get it")
    check.set_defaults(run=lambda _: doctor.examine())
    return top


def main() -> int:
    caller.hold_standard_descriptors()
    args = parser().parse_args()
    signals.install()
    try:
        status: int = args.run(args)
        return status
    except (LoomError, OSError) as error:
        say(str(error))
        if isinstance(error, GuestLost):
            return EXIT_KERNEL_FAULT
        return EXIT_TIMEOUT if isinstance(error, session.OutOfTime) else EXIT_FAILED
