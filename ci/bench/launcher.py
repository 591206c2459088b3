"""The launcher's figures: how long a cluster takes to boot and to answer, and its idle cost."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rdma_loom import host
from rdma_loom.cluster import plan
from rdma_loom.supervisor import client
from rdma_loom.supervisor.place import Place

from .stored import LAUNCHER, Key

NAME = f"bench-{os.getpid()}"
ROUNDS = 3
EXECS = 11
SETTLE_SECONDS, IDLE_SECONDS = 10, 20


def _seconds(verb: str, *words: str) -> float:
    begun = time.monotonic()
    host.run([host.VM / "rdma-loom", verb, "--name", NAME, *words])
    return time.monotonic() - begun


def _processes() -> list[Path]:
    """The supervisor, the switches and the emulators."""
    supervisor = Path(f"/proc/{client.ask(Place(NAME), 'describe')['pid']}")
    children = " ".join(one.read_text() for one in supervisor.glob("task/*/children"))
    return [supervisor, *(Path("/proc", child) for child in children.split())]


def _cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _resident_mib(process: Path) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", (process / "status").read_text())[0]) / 1024


def take_samples(kernel: str, kdir: str | None, samples: dict[Key, list[float]]) -> Iterator[None]:
    def note(workload: str, value: float) -> None:
        samples.setdefault(Key("launcher", *LAUNCHER, workload), []).append(value)

    @contextmanager
    def cluster(nodes: int, *options: str) -> Iterator[None]:
        host.say(f"measuring the launcher: {plan.span(nodes)}")
        built = ["--no-build", f"--kernel={kernel}", *([f"--kdir={kdir}"] if kdir else [])]
        try:
            note(f"up-{nodes}", _seconds("up", *built, f"--nodes={nodes}", *options))
            yield
        finally:
            _seconds("down")

    plan.kernel_and_builds(kernel, kdir, build=True)
    for done in range(ROUNDS):
        with cluster(1):
            for _ in range(EXECS):
                note("exec", _seconds("exec", "node1", "--", "true"))
        with cluster(8):
            if not done:
                time.sleep(SETTLE_SECONDS)
                processes = _processes()
                before = sum(map(_cpu_seconds, processes))
                time.sleep(IDLE_SECONDS)
                used = sum(map(_cpu_seconds, processes)) - before
                note("idle-cpu", 100 * used / IDLE_SECONDS / 8)
                note("idle-memory", sum(map(_resident_mib, processes)) / 8)
        yield
    with cluster(32, "--memory=256", "--cpus=1"):
        _seconds("exec", "all", "--", "loom-barrier")
