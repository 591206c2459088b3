"""The files of Debian packages, laid out in a folder. No script of theirs is run."""

import io
import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from .. import cache
from ..host import JOBS, LoomError, side_by_side, step
from . import download
from .archive import Package

AR_MAGIC, AR_HEADER = 8, 60
# rdma-core keeps its Python tests among its documents.
LEFT_OUT = ("usr/share/doc/", "usr/share/man/", "usr/share/info/", "usr/share/locale/")
KEPT = "usr/share/doc/rdma-core/tests"


def _data(file: Path) -> tarfile.TarFile:
    """A package is an ar archive, which the standard library does not read, with a tar inside."""
    with file.open("rb") as stream:
        stream.seek(AR_MAGIC)
        while header := stream.read(AR_HEADER):
            size = int(header[48:58])
            if header.startswith(b"data.tar"):
                return tarfile.open(fileobj=io.BytesIO(stream.read(size)))
            stream.seek(size + size % 2, os.SEEK_CUR)
    raise LoomError(f"{file} is not a Debian package.")


def extract(file: Path, root: Path) -> list[Path]:
    """Return the regular files. They belong to the caller, with no set-id bit, and a link that
    named an absolute path leads to that path under `root`.
    """
    files = []
    with _data(file) as archive:
        for member in archive:
            name = os.path.normpath(f"/{member.name}")[1:]
            if member.isdir() or (name.startswith(LEFT_OUT) and not name.startswith(KEPT)):
                continue
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if member.issym():
                folder = path.parent.resolve()
                target = os.path.join("/", folder.relative_to(root), member.linkname)
                path.symlink_to(os.path.relpath(f"{root}{os.path.normpath(target)}", folder))
            elif content := archive.extractfile(member):
                with path.open("xb") as out:
                    shutil.copyfileobj(content, out, 1 << 20)
                path.chmod(0o755 if member.mode & 0o111 else 0o644)
                os.utime(path, (member.mtime, member.mtime))
                files.append(path)
    return files


def unpack(packages: Sequence[Package], root: Path, what: str) -> list[Path]:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True, exist_ok=True)
        if not (root / name).is_symlink():
            (root / name).symlink_to(f"usr/{name}")
    largest_first = sorted((p.file for p in packages), key=lambda file: -file.size)
    # Another set may have some of the same packages, and is unpacked before or after.
    with cache.locked(download.FOLDER.with_name("unpacking")):
        download.fetch(largest_first, what)
        with step(f"unpacking {what}"):
            lists = side_by_side(lambda file: extract(file.path, root), largest_first, int(JOBS))
        for file in largest_first:
            file.path.unlink()
    return [path for files in lists for path in files]
