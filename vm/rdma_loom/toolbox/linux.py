"""Debian's packages of Linux, binary and source, each set in a folder of the cache."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import cache
from ..host import VM, LoomError, digest, say
from . import archive, deb, lock, relocate, tools
from .archive import Index, Package
from .download import NotServed
from .lock import Locked

LOCK = VM / "kernels.lock"
DEBIAN_12 = ("bookworm-security", "bookworm")
NEWER = ("trixie-backports", tools.SUITE)
ANY_SERIES = r"\d+\.\d+"


@dataclass(frozen=True)
class PackageSet:
    """Packages that must come from one build."""

    series: str
    parts: tuple[str, ...]  # image, headers or source
    suites: tuple[str, ...]  # the first that has the series gives the newest


SETS = {
    "6.1": PackageSet("6.1", ("image", "headers"), DEBIAN_12),
    "6.12": PackageSet("6.12", ("image", "headers"), (tools.SUITE, *DEBIAN_12)),
    "7.3": PackageSet("7.3", ("image", "headers"), NEWER),
    "reference": PackageSet("7.3", ("image",), NEWER),
    "source-6.1": PackageSet("6.1", ("source",), DEBIAN_12),
    "source-6.12": PackageSet("6.12", ("source",), (tools.SUITE, *DEBIAN_12)),
    "source-7.3": PackageSet("7.3", ("source",), NEWER),
}


def _indexes(suites: tuple[str, ...]) -> Iterator[Index]:
    """A suite that has been archived is passed over."""
    for suite in suites:
        try:
            yield archive.index(suite)
        except NotServed:
            continue


def _builds(index: Index, series: str, parts: tuple[str, ...]) -> Iterator[list[Package]]:
    """Those that are served whole, and are not for clouds or real time."""
    ending = "" if parts == ("source",) else r"\.\d+(-\d+|\+deb\d+(\+\d+)?)-amd64"
    for name in index.records:
        if first := re.fullmatch(rf"linux-{parts[0]}-({series}{ending})", name):
            asked = [f"linux-{part}-{first[1]}" for part in parts]
            if not all(one in index.records for one in asked):
                continue
            names = index.closure(asked, lambda one: bool(re.match(r"linux-\w+-\d", one)))
            for version in (package.version for package in index.builds(name)):
                packages = [found for one in names if (found := index.build(one, version))]
                if len(packages) == len(names):
                    yield packages


def newest(name: str) -> list[Package]:
    """The newest build of the set's series or, once Debian has dropped that, of any series."""
    wanted = SETS[name]
    for series, suites in ((re.escape(wanted.series), wanted.suites), (ANY_SERIES, NEWER)):
        for index in _indexes(suites):
            if builds := list(_builds(index, series, wanted.parts)):
                return max(builds, key=lambda packages: archive.version_key(packages[0].version))
    raise LoomError(f"the mirror serves no packages for {name}. Set LOOM_MIRROR to another.")


def _choose(name: str, locked: list[Locked]) -> list[Package]:
    for index in _indexes(SETS[name].suites):
        if served := lock.served(locked, index):
            return served
    return newest(name)


def unpacked(name: str, prepare: Callable[[Path], None]) -> Path:
    """The cache entry that holds a set, unpacked and then passed to `prepare`."""
    locked = lock.read(LOCK).get(name, [])

    def fill(folder: Path) -> None:
        packages = _choose(name, locked)
        what = f"{packages[0].name} {packages[0].version}"
        relocate.files(tools.ROOT, deb.unpack(packages, folder, what))
        (folder / "version").write_text(packages[0].version)
        prepare(folder)

    tools.need("run")
    key = digest(str(tools.ROOT), *(package.sha256 for package in locked))
    folder = cache.entry(f"{name}-{key}", fill)
    version = (folder / "version").read_text()
    if not locked:
        say(f"{LOCK} has no set called {name}; using {version}. `make pin` adds it.")
    elif version != locked[0].version:
        say(
            f"Debian no longer serves {locked[0].name} {locked[0].version}; using {version}. "
            "`make pin` moves the lock."
        )
    return folder


def move_lock() -> None:
    sets = {name: newest(name) for name in SETS}
    lock.write(LOCK, sets)
    for name, packages in sets.items():
        say(f"{name} is locked at {packages[0].version}")
