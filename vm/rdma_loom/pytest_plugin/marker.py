"""The `cluster` marker. Its keywords are the launcher's options, and are checked as those are."""

import argparse
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from ..cli import options
from ..cluster.caller import Caller
from ..cluster.files import Files
from ..cluster.plan import Plan, Visit
from ..host import LoomError

KEYWORDS = "nodes link topology place cpus memory user env rw discard stock pcap sanitize".split()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LoomError(f"the cluster marker: {message.replace('argument --', '')}")


def words(keywords: Mapping[str, Any]) -> Iterator[str]:
    for name, value in sorted(keywords.items()):
        if name not in KEYWORDS:
            raise LoomError(f"the cluster marker takes {', '.join(KEYWORDS)}, but not {name}.")
        if name == "pcap":
            yield from ["--pcap=."] if value else []
        elif isinstance(value, bool):
            yield from [f"--{name}"] * value
        elif isinstance(value, Mapping):
            yield from (f"--{name}={key}={value[key]}" for key in sorted(value))
        elif not isinstance(value, (list, tuple)):
            yield f"--{name}={value}"
        elif name == "link":
            yield f"--link={','.join(value) or 'none'}"
        else:
            yield from (f"--{name}={one}" for one in value)


def plan(arguments: list[str], folder: Path, temporary: Path) -> Plan:
    """The nodes write through to `folder`, which is their current one, and to `temporary`."""
    parser = _Parser()
    options.add_cluster(parser)
    options.add_command_settings(parser)
    parser.set_defaults(gdb=False)
    args = parser.parse_args(arguments)
    files = Files(folder, args.discard, [temporary, *((folder / one).resolve() for one in args.rw)])
    caller = Caller(folder, args.user, options.variables(args.env), os.environ, args.sanitize)
    made = options.make_plan(args, Visit(caller, files))
    return replace(made, captured=range(1, args.nodes + 1) if args.pcap else ())
