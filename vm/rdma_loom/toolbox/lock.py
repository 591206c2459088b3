"""A lock file: the name, version and checksum of each package, by set."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..host import LoomError
from .archive import Index, Package

FORMAT = 1


@dataclass(frozen=True)
class Locked:
    name: str
    version: str
    sha256: str


def read(path: Path) -> dict[str, list[Locked]]:
    try:
        lock = json.loads(path.read_bytes())
        if lock["format"] != FORMAT:
            raise LoomError(f"{path} has format {lock['format']}; this release reads {FORMAT}.")
        return {name: [Locked(**p) for p in found] for name, found in lock["sets"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise LoomError(f"cannot read {path}: {error!r}. `make pin` writes it anew.") from None


def write(path: Path, sets: Mapping[str, Iterable[Package]]) -> None:
    """One package a line, so that a move of the lock reads well as a diff."""

    def listing(packages: Iterable[Package]) -> str:
        locked = (Locked(p.name, p.version, p.file.sha256) for p in packages)
        return ",\n".join(f"  {json.dumps(asdict(one))}" for one in locked)

    body = ",\n".join(f' "{name}": [\n{listing(found)}\n ]' for name, found in sets.items())
    new = path.with_suffix(".new")
    new.write_text(f'{{"format": {FORMAT}, "sets": {{\n{body}\n}}}}\n')
    new.replace(path)


def served(locked: Sequence[Locked], index: Index) -> list[Package] | None:
    """The locked builds, if `index` has every one of them."""
    found = []
    for one in locked:
        package = index.build(one.name, one.version)
        if not package:
            return None
        if package.file.sha256 != one.sha256:
            raise LoomError(
                f"{one.name} {one.version} has checksum {package.file.sha256}, but the lock says "
                f"{one.sha256}. If you trust the archive, run `make pin`."
            )
        found.append(package)
    return found
