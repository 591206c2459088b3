"""Another host to try the launcher on: a Debian with git, make and Python, and with no apt or dpkg.

It is entered in a user namespace, as a user who has no privilege. That user owns the root, so a
write to it succeeds, and shows in its listing.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from rdma_loom import cache
from rdma_loom.host import digest
from rdma_loom.toolbox import archive, deb, tools

from .launcher import finish

PACKAGES = ("dash", "coreutils", "findutils", "libstdc++6", "git", "make", "python3")
LEFT_OUT = ("dpkg", "debconf", "perl", "liberror-perl")
USER = 1000
HOME = "/home/user"
AS_USER = ["unshare", f"--map-user={USER}", f"--map-group={USER}", "--keep-caps", "--mount"]
# The mounts end with the namespace.
ENTER = """
    while [ "$1" != -- ]; do mount --rbind "$1" "$0$1"; shift; done
    shift
    exec setpriv --ambient-caps=-all,+sys_chroot chroot "$0" "$@"
"""


def unpacked(suite, packages=PACKAGES):
    def fill(folder):
        index = archive.index(suite)
        names = index.closure(packages, lambda name: name not in LEFT_OUT)
        deb.unpack([index.builds(name)[0] for name in names], folder, f"a bare {suite}")

    return cache.entry(f"bare-{suite}-{digest(*packages, *LEFT_OUT)}", fill)


class BareRoot:
    """`shared` are folders of the host that it has too, at the same paths."""

    def __init__(self, suite, folder, shared=()):
        if subprocess.run([*AS_USER, "true"], capture_output=True).returncode:
            pytest.skip("this host forbids user namespaces: see docs/internals/testing.md")
        self.folder = folder
        self.shared = ["/dev", "/proc", *shared]
        shutil.copytree(unpacked(suite), folder, symlinks=True)
        for name in (*self.shared, HOME, "/run", "/sys", "/tmp"):
            self[name].mkdir(parents=True, exist_ok=True)
        self["/etc/passwd"].write_text(f"user:x:{USER}:{USER}::{HOME}:/bin/sh\n")
        for name in map(Path, ("/etc/hosts", "/etc/resolv.conf")):
            self[name].write_text(name.read_text() if name.exists() else "")
        proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
        # Installed by dpkg, Python would have compiled its library already.
        self.env = proxies | {"HOME": HOME, "PATH": "/usr/bin", "PYTHONDONTWRITEBYTECODE": "1"}

    def __getitem__(self, path):
        """Where the host sees one of its files."""
        return Path(f"{self.folder}{path}")

    def use_mirror(self):
        self.env["LOOM_MIRROR"] = archive.locate(tools.SUITE)[0]

    def run(self, words, cwd=HOME):
        """Returns the output of a command that must succeed."""
        env = ["env", "-i", "-C", cwd, *(f"{name}={value}" for name, value in self.env.items())]
        enter = [*AS_USER, "sh", "-ec", ENTER, self.folder, *self.shared, "--"]
        done = finish([*enter, *env, *words], timeout=3600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def listing(self):
        """Each path, with what would differ if it had been touched. A folder has no time here."""
        found = {}
        for folder, folders, files in os.walk(self.folder):
            for name in folders + files:
                path = Path(folder, name)
                status = path.lstat()
                when = None if path.is_dir() else (status.st_ino, status.st_ctime_ns)
                found[f"/{path.relative_to(self.folder)}"] = status.st_mode, when
        return found

    def changed_since(self, before):
        return sorted({path for path, _ in before.items() ^ self.listing().items()})
