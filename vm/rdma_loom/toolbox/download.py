"""Downloads that show their progress, are checked, and go on from where they were cut off."""

import hashlib
import http.client
import os
import re
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import cache
from ..host import CACHE, LoomError, say, side_by_side
from . import host_apt

FOLDER = CACHE / "downloads"
AT_ONCE = 4
TRIES = 4  # in a row that bring nothing new
SILENCE_SECONDS = 60
REPORT_SECONDS = 5
CHUNK = 1 << 18
FAILURES = (OSError, http.client.HTTPException)


class NotServed(LoomError):
    """The server has no such file."""


@dataclass(frozen=True)
class File:
    url: str
    size: int
    sha256: str

    @property
    def path(self) -> Path:
        return FOLDER / self.sha256


class Progress:
    def __init__(self, what: str, total: int) -> None:
        self.what, self.total = what, total
        self.sizes: dict[File, int] = {}
        self.reported = time.monotonic()
        self.lock = threading.Lock()
        say(f"downloading {what}: {total / 1e6:.0f} MB")

    def update(self, file: File, size: int) -> None:
        with self.lock:
            self.sizes[file] = size
            if time.monotonic() - self.reported >= REPORT_SECONDS:
                self.reported = time.monotonic()
                done = sum(self.sizes.values())
                say(f"downloading {self.what}: {done / 1e6:.0f} of {self.total / 1e6:.0f} MB")


def shown(url: str) -> str:
    """Without the password that a mirror's address can hold."""
    return re.sub(r"//[^/]*@", "//", url)


def _open(url: str, start: int = 0) -> http.client.HTTPResponse:
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    parts = urllib.parse.urlsplit(url)
    if parts.username:
        login = map(urllib.parse.unquote, (parts.username, parts.password or ""))
        passwords.add_password(None, shown(url), *login)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(host_apt.proxies() | urllib.request.getproxies()),
        urllib.request.HTTPBasicAuthHandler(passwords),
    )
    headers = {"Range": f"bytes={start}-"} if start else {}
    try:
        request = urllib.request.Request(shown(url), headers=headers)
        response: http.client.HTTPResponse = opener.open(request, timeout=SILENCE_SECONDS)
        return response
    except urllib.error.URLError as error:
        if getattr(error, "code", 0) in (404, 410) or isinstance(error.reason, FileNotFoundError):
            raise NotServed(f"{shown(url)} does not exist") from None
        raise


def _failure(url: str, why: object) -> LoomError:
    return LoomError(
        f"cannot download {shown(url)}: {getattr(why, 'reason', why)}. Run this again to go on, "
        "or set LOOM_MIRROR to a Debian mirror that you can reach, or http_proxy."
    )


def read(url: str, limit: int) -> bytes:
    """The first `limit` bytes of a small file."""
    for attempt in range(TRIES):
        time.sleep(attempt / 2)
        try:
            with _open(url) as response:
                data = response.read(limit)
                if len(data) >= min(limit, int(response.headers.get("Content-Length", 0))):
                    return data
            why: object = "the connection was closed"
        except (*FAILURES, ValueError) as error:
            why = error
    raise _failure(url, why)


def _extend(file: File, partial: Path, progress: Progress) -> None:
    with partial.open("ab") as out, _open(file.url, out.tell()) as response:
        if response.status != http.client.PARTIAL_CONTENT:
            out.seek(0)
            out.truncate()
        while data := response.read(min(CHUNK, file.size - out.tell())):
            out.write(data)
            progress.update(file, out.tell())


def _complete(file: File, partial: Path, progress: Progress) -> None:
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while partial.stat().st_size < file.size:
        why: object = "the connection was closed"
        try:
            _extend(file, partial, progress)
        except FAILURES as error:
            why = error
        failures = 0 if partial.stat().st_size > furthest else failures + 1
        furthest = max(furthest, partial.stat().st_size)
        if failures == TRIES:
            raise _failure(file.url, why)
        time.sleep(failures / 2)


def _fetch(file: File, progress: Progress) -> None:
    partial = file.path.with_suffix(".part")
    # What an earlier run left may be at fault, so a bad file gets one more try from nothing.
    for _ in range(2):
        _complete(file, partial, progress)
        found = hashlib.sha256(partial.read_bytes()).hexdigest()
        if found == file.sha256:
            os.replace(partial, file.path)
            return
        partial.unlink()
    raise LoomError(f"{shown(file.url)} has the checksum {found}, and not {file.sha256}.")


def fetch(files: Sequence[File], what: str) -> None:
    """Bring each file to its `path`."""
    with cache.locked(FOLDER):
        FOLDER.mkdir(exist_ok=True)
        if missing := {file for file in files if not file.path.exists()}:
            progress = Progress(what, sum(file.size for file in missing))
            side_by_side(lambda file: _fetch(file, progress), missing, AT_ONCE)
