"""`rdma-loom run` and `rdma-loom shell`: a cluster that lives for one command."""

import argparse
from collections.abc import Callable

from ..cluster import plan
from ..cluster.cluster import Cluster
from ..cluster.node import Node
from . import debugger, options, signals
from .job import Job, Target


def _target(node: Node) -> Target:
    return Target(node.name, node.guest.channel, node.env)


def _with_cluster(args: argparse.Namespace, work: Callable[[Cluster, Job], int | None]) -> int:
    visit = options.visit(args)
    pcap = args.pcap.open("ab") if args.pcap else None
    with Cluster(options.make_plan(args, visit)) as cluster:
        if pcap:
            cluster["node1"].start_capture(pcap)
        with signals.held() as received:
            job = Job(visit.caller, received, args.timeout, args.label, cluster.causes)
            return job.finish(
                lambda: work(cluster, job), lambda: cluster.leave(job.is_cut_short), is_last=True
            )


def run(args: argparse.Namespace) -> int:
    plan.choose(args.on, args.nodes)

    def work(cluster: Cluster, job: Job) -> int | None:
        targets = [_target(node) for node in cluster.choose(args.on)]
        channels = [node.guest.channel for node in cluster]
        if not args.gdb:
            return job.run(targets, args.command, channels)
        guest = cluster["node1"].guest
        return debugger.attach(guest, lambda: job.run(targets, args.command, channels, stdin=False))

    return _with_cluster(args, work)


def shell(args: argparse.Namespace) -> int:
    return _with_cluster(args, lambda cluster, job: job.shell(_target(cluster["node1"])))
