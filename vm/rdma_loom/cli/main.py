"""The command line of rdma-loom."""

import argparse
import os
from collections.abc import Callable
from typing import NoReturn

from ..guest.channel import GuestLost
from ..host import LoomError, say
from ..supervisor.place import DEFAULT, Place
from . import brief, doctor, lasting, options, signals, terminal
from .job import OutOfTime

EXIT_KERNEL_FAULT = 123
EXIT_TIMEOUT = 124
EXIT_FAILED = 125
IDLE_SECONDS = 2 * 3600
EPILOG = f"""The exit status is the command's own; or 122 for a finding of --sanitize,
{EXIT_KERNEL_FAULT} if a node's kernel panicked, hung or reported a fault, {EXIT_TIMEOUT} on a
timeout, and {EXIT_FAILED} if rdma-loom itself failed."""
NODES = "a name such as node1, several with commas between, or all"
seconds = options.bounded(1, 1 << 20)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_FAILED, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _shell(args: argparse.Namespace) -> int:
    """On the lasting cluster, unless there is none or the options describe another."""
    if not os.isatty(0):
        raise LoomError("`shell` needs a terminal. Without one, use `rdma-loom run -- sh`.")
    is_named = args.node is not None or args.name is not None
    if not options.describes_a_cluster(args):
        return lasting.shell(args) if is_named or Place(None).is_up else brief.shell(args)
    if is_named:
        raise LoomError("a running cluster cannot be changed. Give those options to `up`.")
    return brief.shell(args)


def _add_command(parser: argparse.ArgumentParser) -> None:
    options.add_command_settings(parser)
    parser.add_argument("--label", action="store_true", help="start each line with its node")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    parser.epilog = EPILOG


def parser() -> argparse.ArgumentParser:
    top = Parser(prog="rdma-loom", description="Run programs in guests with software RDMA links.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, run: Callable[[argparse.Namespace], int], what: str, named: bool = True
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=what, description=what)
        command.set_defaults(run=run, gdb=False, timeout=None, label=False)
        if named:
            command.add_argument("--name", default=DEFAULT, help="of the cluster, to have several")
        return command

    run = add("run", brief.run, "boot a cluster for one command", named=False)
    options.add_cluster(run)
    run.add_argument("--on", default="all", metavar="NODE", help=f"{NODES}; default: all")
    # Time at gdb's prompt would count against the timeout.
    either = run.add_mutually_exclusive_group()
    either.add_argument("--gdb", action="store_true", help="attach gdb to node1's kernel")
    either.add_argument("--timeout", type=seconds, metavar="SECONDS")
    _add_command(run)

    up = add("up", lasting.up, "boot a cluster that lasts")
    options.add_cluster(up)
    options.add_command_settings(up)
    up.add_argument("--timeout", type=seconds, metavar="SECONDS", help="end it after this long")
    what = "end it when unused for this long; default: %(default)s"
    up.add_argument("--idle", type=seconds, default=IDLE_SECONDS, metavar="SECONDS", help=what)

    execute = add("exec", lasting.execute, "run a command in it")
    execute.add_argument("node", metavar="NODE", help=NODES)
    execute.add_argument("--timeout", type=seconds, metavar="SECONDS")
    _add_command(execute)

    shell = add("shell", _shell, "open a shell in it or, if there is none, in a cluster of its own")
    shell.set_defaults(name=None)
    shell.add_argument("node", nargs="?", metavar="NODE", help="default: node1")
    options.add_cluster(shell)
    options.add_command_settings(shell)

    add("status", lasting.status, "list its nodes")
    crash = add("crash", lasting.crash, "cut a node's power")
    crash.add_argument("node", metavar="NODE", help=NODES)
    restart = add("restart", lasting.restart, "boot a node anew")
    restart.add_argument("node", metavar="NODE", help=NODES)
    add("reload", lasting.reload, "rebuild our modules, and load them again on every node")
    fault = add("fault", lasting.fault, "make something fail, as loom-fault does in a node")
    fault.add_argument("--on", metavar="NODE", help="for a fault inside a node; default: node1")
    fault.add_argument("--seed", type=options.bounded(0, (1 << 64) - 1), metavar="N")
    fault.add_argument("words", nargs="+", metavar="FAULT", help="such as: loss 2%% node1")
    picture = add("map", lasting.draw_map, "draw its InfiniBand subnet as SVG")
    picture.add_argument("file", nargs="?", metavar="FILE", help="default: standard output")
    add("why", lasting.why, "list why its packets were dropped and its requests failed")
    add("down", lasting.down, "end it")
    add("doctor", lambda _: doctor.examine(), "say what the host lacks", named=False)
    return top


def main() -> int:
    terminal.hold_standard_descriptors()
    args = parser().parse_args()
    signals.install()
    try:
        status: int = args.run(args)
        return status
    except (LoomError, OSError) as error:
        say(str(error))
        if isinstance(error, GuestLost):
            return EXIT_KERNEL_FAULT
        return EXIT_TIMEOUT if isinstance(error, OutOfTime) else EXIT_FAILED
