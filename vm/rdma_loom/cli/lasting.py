"""The commands of a lasting cluster, from `up` to `down`."""

import argparse
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..cluster import causes, files, plan
from ..cluster.cluster import Cluster
from ..guest.channel import GuestLost
from ..host import LoomError, say
from ..supervisor import client
from ..supervisor.place import Place
from ..supervisor.server import Supervisor
from . import options, signals
from .job import Job, Target

READY = b"\0"
POLL_SECONDS = 0.5


def _wait_for(supervisor: int, ready: int) -> int:
    """It has our standard error until then, and says there why it failed."""
    try:
        if os.read(ready, 1) == READY:
            return 0
    except SystemExit:
        os.kill(supervisor, signal.SIGTERM)
        os.waitpid(supervisor, 0)
        raise
    status = os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
    return status if status > 0 else signals.SIGNALLED - status


def _supervise(args: argparse.Namespace, ready: int) -> int:
    # Whoever reads a pipe that we hold would wait for the cluster's end.
    os.closerange(3, ready)
    os.closerange(ready + 1, os.sysconf("SC_OPEN_MAX"))
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signals.install()
    visit = options.visit(args)
    place = Place(args.name)
    with place.claimed():
        pcap = args.pcap.open("ab") if args.pcap else None
        cluster = Cluster(options.make_plan(args, visit))
        with cluster, place.listening() as listener, signals.held() as received:
            if pcap:
                cluster["node1"].start_capture(pcap)
            say(f"the cluster is up, with {plan.span(args.nodes)}. {place.how_to('down')}")
            place.take_output()
            os.write(ready, READY)
            os.close(ready)
            Supervisor(cluster, place, args.idle, args.timeout).serve(listener, received)
    return 0


def up(args: argparse.Namespace) -> int:
    """The supervisor is a fork of this process, made before it has any thread."""
    ours, theirs = os.pipe()
    if supervisor := os.fork():
        os.close(theirs)
        return _wait_for(supervisor, ours)
    return _supervise(args, theirs)


def _ask(args: argparse.Namespace, verb: str, **details: Any) -> int:
    if complaints := client.ask(Place(args.name), verb, **details)["complaints"]:
        raise GuestLost("\n".join(complaints))
    return 0


def _causes(place: Place) -> list[causes.Cause]:
    with suppress(client.NotRunning):  # `down` has ended the command
        return [causes.Cause(*fields) for fields in client.ask(place, "causes")["causes"]]
    return []


def _attached(
    args: argparse.Namespace, wanted: str, work: Callable[[Job, list[Target]], int | None]
) -> int:
    place, folder = Place(args.name), Path.cwd()
    given = options.variables(args.env)
    files.check_current(folder)
    cluster = client.ask(place, "describe")
    names = plan.choose(wanted, len(cluster["nodes"]))
    for name in names:
        if cluster["nodes"][name]["state"] != "up":
            _ask(args, "complaints")  # it may have panicked
            state = cluster["nodes"][name]["state"]
            raise LoomError(f"{name} is {state}. {place.how_to(f'restart {name}', 'boots it')}")
    if not any(folder.is_relative_to(shared) for shared in cluster["folders"]):
        say(f"{folder} is not shared with the cluster, so what is written there stays in the node")
    sanitizes = args.sanitize or cluster["sanitizes"]
    caller = options.caller(cluster["as_user"], cluster["given"] | given, sanitizes)
    targets = [Target(n, client.attach(place, n), cluster["nodes"][n]["env"]) for n in names]

    def settle() -> list[str]:
        with suppress(client.NotRunning):  # `down` has done it
            return list(client.ask(place, "settle", nodes=names)["complaints"])
        return []

    with signals.held() as received:
        job = Job(caller, received, args.timeout, args.label, lambda: _causes(place))
        return job.finish(lambda: work(job, targets), settle, is_last=False)


def execute(args: argparse.Namespace) -> int:
    return _attached(args, args.node, lambda job, targets: job.run(targets, args.command))


def shell(args: argparse.Namespace) -> int:
    if args.node == "all" or "," in (args.node or ""):
        raise LoomError("a shell is on one node.")
    return _attached(args, args.node or "node1", lambda job, targets: job.shell(targets[0]))


def status(args: argparse.Namespace) -> int:
    cluster = client.ask(Place(args.name), "describe")
    print(f"{args.name}: Linux {cluster['kernel']}, supervised by process {cluster['pid']}")
    print(f"It shares {cluster['folders'][0]}, and ends when unused for {cluster['idle']} s.")
    for name, node in cluster["nodes"].items():
        links = (link for link in plan.LINKS if f"LOOM_{link.upper()}_DEV" in node["env"])
        addresses = (f"  {link} {node['env'][f'LOOM_{link.upper()}_ADDR']}" for link in links)
        print(f"{name:6}  {node['state']}{''.join(addresses)}", flush=True)
    return _ask(args, "complaints")


def crash(args: argparse.Namespace) -> int:
    return _ask(args, "crash", nodes=args.node)


def restart(args: argparse.Namespace) -> int:
    return _ask(args, "restart", nodes=args.node)


def reload(args: argparse.Namespace) -> int:
    return _ask(args, "reload")


def fault(args: argparse.Namespace) -> int:
    words = args.words + [f"--seed={args.seed}"] * (args.seed is not None)
    print(client.ask(Place(args.name), "fault", words=words, on=args.on)["printed"], end="")
    return _ask(args, "complaints")


def why(args: argparse.Namespace) -> int:
    print(client.ask(Place(args.name), "why")["printed"], end="")
    return 0


def draw_map(args: argparse.Namespace) -> int:
    picture = client.ask(Place(args.name), "map")["printed"].encode()
    with open(args.file or 1, "wb", closefd=bool(args.file)) as out:
        out.write(picture)
    return 0


def down(args: argparse.Namespace) -> int:
    """A script's clean-up can call this whether or not the cluster still runs."""
    place = Place(args.name)
    try:
        while not place.is_up and place.is_taken:  # it is starting, or ending by itself
            time.sleep(POLL_SECONDS)
        return _ask(args, "down")
    except client.NotRunning:
        say(f"the cluster {place.name!r} is not running")
        return 0
    finally:
        place.remove_when_free()
