"""The build of the tools, the examples and the test programs."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import cache
from .host import BUILD, IS_CHECKOUT, JOBS, SOURCE, LoomError, environment, run, say, step

FOLDER = BUILD / "user"
PROGRAMS = FOLDER / "bin" if IS_CHECKOUT else SOURCE / "bin"
TEST_PROGRAMS = FOLDER / "tests/bin"
CONDA_CLIENTS = ("micromamba", "mamba", "conda")


def rdma_core_65() -> Path | None:
    """The prefix of conda-forge's rdma-core 65, or None if there is no client to get it with."""
    client = next(filter(shutil.which, CONDA_CLIENTS), "")
    if not client:
        return None

    def fill(folder: Path) -> None:
        with step("downloading rdma-core 65 from conda-forge"):
            channel = ["--override-channels", "-c", "conda-forge"]
            run([client, "create", "-y", "-p", folder / "prefix", *channel, "rdma-core=65.0"])

    return cache.entry("rdma-core-65", fill) / "prefix"


def configure(tests: bool) -> None:
    """With `tests`, also fetch what only the tests need. That is remembered."""
    settings = {}
    if tests:
        settings = {"LOOM_TESTS": "ON", "LOOM_RDMA_CORE_65": str(rdma_core_65() or "")}
    if (FOLDER / "build.ninja").exists():
        known = (FOLDER / "CMakeCache.txt").read_text()
        if all(f"{key}:STRING={value}\n" in known for key, value in settings.items()):
            return
    definitions = [f"-D{key}:STRING={value}" for key, value in settings.items()]
    run(["cmake", "-G", "Ninja", "-S", SOURCE, "-B", FOLDER, *definitions])


def build(targets: Sequence[str], tests: bool = False) -> None:
    with cache.locked(FOLDER), step("building the programs"):
        configure(tests)
        command = ["ninja", "--quiet", "-C", str(FOLDER), f"-j{JOBS}", *targets]
        if subprocess.run(command, env=environment(), stdout=2).returncode:
            raise LoomError("the programs did not build.")


def install(prefix: str, destdir: str) -> None:
    if not Path(prefix).is_absolute():
        raise LoomError(f"PREFIX is {prefix!r}; it must start with /.")
    build(["programs"])
    run(["env", f"DESTDIR={destdir}", "cmake", "--install", FOLDER, "--prefix", prefix])
    say(f"installed under {destdir}{prefix}")
