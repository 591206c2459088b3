"""What the host's apt, if it has one, knows about reaching Debian. It is only asked."""

import functools
import re
import shutil

from ..host import Command, LoomError, run

DEBIAN_SUITE = re.compile(
    r"((old){0,2}stable|testing|unstable|sid|bullseye|bookworm|trixie|forky|duke)(-security)?"
)


def _ask(command: Command) -> str:
    try:
        return run(command) if shutil.which(command[0]) else ""
    except LoomError:  # a broken apt is no reason to stop
        return ""


@functools.cache
def mirrors(security: bool) -> list[str]:
    """The sources whose suite is named as Debian's are. Only a signature can tell more."""
    fields = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
    found = []
    listing = _ask(["apt-get", "indextargets", "--no-release-info", "--format", fields])
    for line in listing.splitlines():
        if source := re.fullmatch(r"(\S+) main ((?:https?|file):\S+)", line):
            suite = DEBIAN_SUITE.fullmatch(source[1])
            if suite and bool(suite[3]) == security:
                found.append(source[2].rstrip("/"))
    return list(dict.fromkeys(found))


@functools.cache
def proxies() -> dict[str, str]:
    settings = _ask(["apt-config", "dump"])
    return dict(re.findall(r'^Acquire::(https?)::Proxy "(http.*)";$', settings, re.M | re.I))
