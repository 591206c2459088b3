"""Debian's archive: which mirror to ask, and what a suite's signed index lists."""

import functools
import lzma
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..host import LoomError
from . import download, host_apt, signature
from .download import File, NotServed

DEBIAN = "http://deb.debian.org/debian"
INDEX = "main/binary-amd64/Packages.xz"
MAX_RELEASE = 4 << 20


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    file: File
    depends: tuple[tuple[str, ...], ...]  # each is a choice of names


def version_key(version: str) -> list[list[int]]:
    """Sorts as Debian Policy 5.6.12 says."""
    epoch, _, rest = version.rpartition(":")
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "0")

    def part(text: str) -> list[int]:
        key = []
        for letters, digits in re.findall(r"(\D*)(\d*)", text):
            key += [-1 if c == "~" else ord(c) + (0 if c.isalpha() else 256) for c in letters]
            key += [0, int(digits or 0)]
        return key

    return [[int(epoch or 0)], part(upstream), part(revision)]


def _names(relations: str) -> tuple[tuple[str, ...], ...]:
    choices = (re.findall(r"(?:^|\|)\s*([\w.+-]+)", one) for one in relations.split(","))
    return tuple(tuple(choice) for choice in choices if choice)


class Index:
    def __init__(self, mirror: str, text: str) -> None:
        self.mirror = mirror
        self.records: dict[str, list[str]] = defaultdict(list)
        for record in text.strip().split("\n\n"):
            self.records[record.partition("\n")[0].removeprefix("Package: ")].append(record)

    def _parse(self, name: str, record: str) -> Package:
        fields = dict(re.findall(r"^([\w-]+): (.*)$", record, re.MULTILINE))
        file = File(f"{self.mirror}/{fields['Filename']}", int(fields["Size"]), fields["SHA256"])
        depends = _names(f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}")
        return Package(name, fields["Version"], file, depends)

    def builds(self, name: str) -> list[Package]:
        """Newest first."""
        found = (self._parse(name, record) for record in self.records.get(name, []))
        return sorted(found, key=lambda package: version_key(package.version), reverse=True)

    def build(self, name: str, version: str) -> Package | None:
        return next((p for p in self.builds(name) if p.version == version), None)

    @functools.cached_property
    def providers(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, (record, *_) in self.records.items():
            if provides := re.search(r"^Provides: (.*)$", record, re.MULTILINE):
                for (virtual,) in _names(provides[1]):
                    found[virtual].append(name)
        return found

    def closure(self, names: Iterable[str], wanted: Callable[[str], bool]) -> list[str]:
        """`names`, and those of the packages that they depend on that are `wanted`."""
        found = list(names)
        for name in found:
            if name not in self.records:
                raise LoomError(f"{download.shown(self.mirror)} has no package called {name}.")
            for choice in self.builds(name)[0].depends:
                real = [one for one in choice if one in self.records]
                real += [provider for one in choice for provider in self.providers.get(one, [])]
                if real and not set(real) & set(found) and wanted(real[0]):
                    found.append(real[0])
        return found


def mirrors(suite: str) -> list[str]:
    """In the order to try them. Security updates lie in an archive beside the main one."""
    beside = "-security" if suite.endswith("-security") else ""
    if chosen := os.environ.get("LOOM_MIRROR", "").rstrip("/"):
        if not re.match(r"(https?|file):/", chosen):
            raise LoomError("LOOM_MIRROR must start with http://, https:// or file://.")
        return [chosen + beside]
    return list(dict.fromkeys([*host_apt.mirrors(bool(beside)), DEBIAN + beside]))


def _release(mirror: str, suite: str) -> str:
    document = download.read(f"{mirror}/dists/{suite}/InRelease", MAX_RELEASE)
    text = signature.signed_text(document, signature.read_keys(signature.KEYS))
    if not text or f"\nCodename: {suite}\n" not in f"\n{text}":
        raise LoomError(
            f"what {download.shown(mirror)} serves as {suite} is not signed by Debian. "
            "Set LOOM_MIRROR to a mirror of Debian."
        )
    return text


def locate(suite: str) -> tuple[str, str]:
    """The first mirror that really has Debian's `suite`, and the text of its release file."""
    *others, last = mirrors(suite)
    for mirror in others:
        try:
            return mirror, _release(mirror, suite)
        except LoomError:
            continue
    try:
        return last, _release(last, suite)
    except NotServed as error:
        raise NotServed(f"{error}. Set LOOM_MIRROR to a mirror that has {suite}.") from None


@functools.cache
def index(suite: str) -> Index:
    mirror, release = locate(suite)
    listed = re.search(rf"^ ([0-9a-f]{{64}}) +(\d+) {INDEX}$", release, re.MULTILINE)
    if not listed:
        raise NotServed(f"{suite} has no packages for amd64")
    # By its hash, an index is still there when the mirror has moved on since its release file.
    by_hash = "\nAcquire-By-Hash: yes" in release
    names = [f"{os.path.dirname(INDEX)}/by-hash/SHA256/{listed[1]}"] * by_hash + [INDEX]
    for name in names:
        file = File(f"{mirror}/dists/{suite}/{name}", int(listed[2]), listed[1])
        try:
            download.fetch([file], f"the list of Debian's {suite} packages")
            break
        except NotServed:
            if name == INDEX:
                raise
    return Index(mirror, lzma.decompress(file.path.read_bytes()).decode())
