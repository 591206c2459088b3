"""The toolbox: one folder of the cache that holds every program that rdma-loom itself runs.

Each file of vm/packages is a set, which is added to the folder when it is first needed.
"""

import os
import re
from pathlib import Path
from typing import Any

from .. import cache, host
from ..host import CACHE, VM, Command, LoomError, declared_needs, digest, say
from . import archive, deb, lock, relocate
from .archive import Package

SUITE = "trixie"
LOCK = VM / "toolbox.lock"
LISTS = VM / "packages"
# Programs hold the folder's path, so a cache that has been moved gets a new one.
_KEY = digest(str(CACHE), LOCK.read_bytes(), Path(relocate.__file__).read_bytes())
ROOT = CACHE / f"toolbox-{_KEY}"
PATH = f"{ROOT}/{relocate.SHIMS}:{ROOT}/usr/bin:{ROOT}/usr/sbin"
# Only the installation scripts and the services of other packages need these. The host has git.
UNNEEDED = re.compile(
    r"adduser|base-files|debconf|dmsetup|dpkg|git|init-system-helpers|ipxe-qemu|libpam-runtime"
    r"|libpam-modules|passwd|rpcbind|systemd|ucf|udev|uuid-runtime"
    # Open MPI runs without these: its Fortran, its GPUs and its documents.
    r"|gfortran-14|libamdhip64-5|libhsa-runtime64-1|libhwloc-plugins|libjs-.*|libltdl-dev"
)


def _newest(name: str) -> list[Package]:
    """The packages of a set that the sets under it do not have."""
    listing = LISTS / f"{name}.txt"
    index = archive.index(SUITE)
    below = [package.name for other in _under(name) for package in _newest(other)]
    asked = re.sub(r"#.*", "", listing.read_text()).split()
    names = index.closure([*below, *asked], lambda one: not UNNEEDED.fullmatch(one))
    return [index.builds(one)[0] for one in sorted(set(names) - set(below))]


def _under(name: str) -> list[str]:
    direct = declared_needs(LISTS / f"{name}.txt")
    return list(dict.fromkeys(one for other in direct for one in (*_under(other), other)))


def _choose(name: str) -> list[Package]:
    """The locked builds. Debian drops old builds, and then the newest stand in for them."""
    locked = lock.read(LOCK).get(name)
    if not locked:
        raise LoomError(f"{LOCK} has no set called {name}. Run `make pin`.")
    packages = lock.served(locked, archive.index(SUITE))
    if packages is None:
        packages = _newest(name)
        served = {(package.name, package.version) for package in packages}
        gone = [f"{p.name} {p.version}" for p in locked if (p.name, p.version) not in served]
        say(
            f"Debian no longer serves {len(gone)} of the toolbox's locked packages, such as "
            f"{gone[0]}; using the newest. `make pin` moves the lock."
        )
    return packages


def _add(names: list[str]) -> None:
    """A package is stamped once it works. One without its stamp is unpacked again, over itself."""
    stamps = ROOT / ".packages"
    stamps.mkdir(parents=True, exist_ok=True)
    chosen = {package.name: package for name in names for package in _choose(name)}
    packages = [package for package in chosen.values() if not (stamps / package.name).exists()]
    files = deb.unpack(packages, ROOT, f"{len(packages)} packages for the toolbox")
    relocate.files(ROOT, files)
    relocate.write_shims(ROOT)
    # A guest cannot keep what it compiles, and is slow at it.
    if modules := [f"{file}\n" for file in files if re.search(r"/python3.*/.*\.py$", str(file))]:
        run(["python3", "-m", "compileall", "-qq", "-i", "-"], input="".join(modules).encode())
    for package in packages:
        (stamps / package.name).write_text(f"{package.version}\n")
    for name in names:
        (ROOT / f".{name}").touch()


def need(*sets: str) -> None:
    """Make sure that the toolbox has these sets, and those under them."""

    def missing() -> list[str]:
        names = dict.fromkeys(one for name in sets for one in (*_under(name), name))
        return [name for name in names if not (ROOT / f".{name}").exists()]

    if missing():
        host.check()
        with cache.locked(ROOT):
            if names := missing():
                _add(names)


def environment() -> dict[str, str]:
    """For the toolbox's programs: nothing of the caller's that could change what they do."""
    kept = {name: os.environ[name] for name in ("TERM", "TMPDIR") if name in os.environ}
    return kept | {"PATH": PATH, "HOME": str(ROOT / "home"), "LC_ALL": "C"}


def before_the_host() -> dict[str, str]:
    """The caller's environment with the toolbox first, for the tests, the linters and gdb."""
    steering = re.compile(r"PYTHON\w+|PERL\w+|LD_LIBRARY_PATH")
    env = {key: value for key, value in host.environment().items() if not steering.fullmatch(key)}
    return env | {"PATH": f"{PATH}:{env.get('PATH', os.defpath)}", "PYTHONNOUSERSITE": "1"}


def run(command: Command, **options: Any) -> str:
    return host.run(command, environment(), **options)


def move_lock() -> None:
    lock.write(LOCK, {path.stem: _newest(path.stem) for path in sorted(LISTS.glob("*.txt"))})
