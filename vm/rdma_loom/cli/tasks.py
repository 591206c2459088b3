"""What the Makefile's targets do before they hand over to pytest or a guest."""

import argparse
import os
import sys

from ..build import compile_commands, kernels, modules, userspace
from ..guest import coverage, initramfs, qemu
from ..host import SOURCE, LoomError, say
from ..toolbox import linux, tools


def add_kernel_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel", default=kernels.DEFAULT, choices=kernels.NAMES, help="default: %(default)s"
    )
    parser.add_argument("--kdir", metavar="DIR", help="boot the kernel in this build tree")


def build(args: argparse.Namespace) -> None:
    tools.need("check" if args.tests else "run")
    kernel = kernels.get(args.kernel, args.kdir)
    initramfs.get(kernel)
    qemu.uses_kvm(kernel)
    if kernel.headers:
        modules.build(kernel, args.modules.split(), tests=args.tests)
    if args.tests:
        suites = [f"suite-{name}" for name in args.suites.split()]
        userspace.build(suites or ["all"], tests=True)


def write_compile_commands(args: argparse.Namespace) -> None:
    kernel = kernels.get(args.kernel, args.kdir)
    modules.build(kernel, tests=True)
    userspace.build(["build.ninja"], tests=True)
    entries = compile_commands.for_kernel_code(kernel) + compile_commands.for_user_code()
    compile_commands.write(entries, SOURCE)


def move_locks(_: argparse.Namespace) -> None:
    tools.move_lock()
    linux.move_lock()


def use_toolbox(args: argparse.Namespace) -> None:
    tools.need(args.set)
    os.execvpe(args.command[0], args.command, tools.before_the_host())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("pin").set_defaults(run=move_locks)
    user = commands.add_parser("with", help="run a command with a set of the toolbox")
    user.set_defaults(run=use_toolbox)
    user.add_argument("set")
    user.add_argument("command", nargs=argparse.REMAINDER)
    installer = commands.add_parser("install")
    installer.set_defaults(run=lambda args: userspace.install(args.prefix, args.destdir))
    installer.add_argument("--prefix", required=True)
    installer.add_argument("--destdir", default="")
    database = commands.add_parser("compile-commands")
    database.set_defaults(run=write_compile_commands)
    add_kernel_options(database)
    counted = commands.add_parser("coverage")
    counted.set_defaults(run=lambda args: coverage.report(kernels.get(args.kernel, args.kdir)))
    add_kernel_options(counted)
    builder = commands.add_parser("build")
    builder.set_defaults(run=build)
    add_kernel_options(builder)
    builder.add_argument("--modules", default="")
    builder.add_argument("--suites", default="")
    builder.add_argument("--tests", action="store_true")
    args = parser.parse_args()
    try:
        args.run(args)
    except (LoomError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
