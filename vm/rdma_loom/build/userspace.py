"""The build of the tools, the examples and the test programs."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from .. import cache, host
from ..host import BUILD, IS_CHECKOUT, JOBS, SOURCE, LoomError, say, step
from ..toolbox import tools

FOLDER = BUILD / "user"
# `make install` brings the programs along. A wheel brings their source.
PREBUILT = not IS_CHECKOUT and (SOURCE / "bin").is_dir()
PROGRAMS = (SOURCE if PREBUILT else FOLDER) / "bin"
TEST_PROGRAMS = FOLDER / "tests/bin"
CONDA_CLIENTS = ("micromamba", "mamba", "conda")
# The linker warns of each static program that could look up a name. Ours parse only numbers.
HARMLESS = re.compile(r"(?m)^ninja: no work.*|^-- .*|.*in function .*\n.*statically linked app.*")


def from_conda(package: str) -> Path | None:
    """The prefix of a package of conda-forge, or None if the host has no client to get it with."""
    client = next(filter(shutil.which, CONDA_CLIENTS), "")
    if not client:
        return None

    def fill(folder: Path) -> None:
        # The client keeps its own records at home, so it is given another, with the same settings.
        settings = {name.upper(): Path.home() / f".{name}" for name in ("condarc", "mambarc")}
        env = {name: str(file) for name, file in settings.items() if file.exists()}
        env |= host.environment()
        env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "MAMBA_ROOT_PREFIX"), f"{folder}/home")
        env["CONDA_PKGS_DIRS"] = f"{folder}/home/pkgs"
        channel = ["--override-channels", "-c", "conda-forge"]
        with step(f"downloading {package} from conda-forge"):
            host.run([client, "create", "-y", "-p", folder / "prefix", *channel, package], env)

    return cache.entry(package.replace("=", "-"), fill) / "prefix"


def configure(tests: bool) -> None:
    """With `tests`, also fetch what only the tests need. That is remembered."""
    settings = {"CMAKE_SYSROOT": str(tools.ROOT)}
    if tests:
        settings["LOOM_TESTS"] = "ON"
        settings["LOOM_RDMA_CORE_65"] = str(from_conda("rdma-core=65.0") or "")
    known = (FOLDER / "CMakeCache.txt").read_text() if (FOLDER / "build.ninja").exists() else ""
    changed = [key for key, value in settings.items() if f"{key}:STRING={value}\n" not in known]
    if "CMAKE_SYSROOT" in changed:  # what is there came from another compiler
        shutil.rmtree(FOLDER, ignore_errors=True)
    if changed:
        definitions = [f"-D{key}:STRING={value}" for key, value in settings.items()]
        tools.run(["cmake", "-G", "Ninja", "-S", SOURCE, "-B", FOLDER, *definitions])


def build(targets: Sequence[str], tests: bool = False) -> None:
    if PREBUILT:
        return
    tools.need("check" if tests else "build")
    with cache.locked(FOLDER), step("building the programs"):
        configure(tests)
        output = tools.run(["ninja", "--quiet", "-C", FOLDER, f"-j{JOBS}", *targets])
    if warnings := HARMLESS.sub("", output).strip():
        say(warnings)


def install(prefix: str, destdir: str) -> None:
    if not Path(prefix).is_absolute():
        raise LoomError(f"PREFIX is {prefix!r}; it must start with /.")
    build(["programs"])
    tools.run(["env", f"DESTDIR={destdir}", "cmake", "--install", FOLDER, "--prefix", prefix])
    say(f"installed under {destdir}{prefix}")
