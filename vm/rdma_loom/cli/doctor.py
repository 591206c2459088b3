"""What a host lacks, and how to get it."""

import glob
import os
import shutil

from .. import host
from ..host import CACHE, LoomError
from ..toolbox import archive, tools

NEEDED_GIB = 3
LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64")


def _check_room() -> None:
    existing = next(path for path in (CACHE, *CACHE.parents) if os.path.exists(path))
    if shutil.disk_usage(existing).free < NEEDED_GIB << 30:
        raise LoomError(f"{CACHE} has under {NEEDED_GIB} GiB free. Make room, or set LOOM_CACHE.")


def _problems() -> list[str]:
    problems = []
    for check in (host.check, _check_room, lambda: archive.locate(tools.SUITE)):
        try:
            check()
        except LoomError as error:
            problems.append(str(error))
    return problems


def examine() -> int:
    problems = _problems()
    print("\n".join(problems) or "Nothing is missing.")
    if not os.path.exists("/dev/kvm"):
        print("There is no /dev/kvm, so guests are emulated. That is slower, but works.")
    elif not os.access("/dev/kvm", os.R_OK | os.W_OK):
        print("You cannot open /dev/kvm, so guests are emulated. For speed, join the group kvm.")
    for folder in LIBRARY_FOLDERS:
        if glob.glob(f"{folder}/libibverbs.so.1") and not glob.glob(f"{folder}/libibverbs/libsiw*"):
            print(
                "The host's libibverbs has no providers, so programs that use it will find no "
                "device. On Debian and Ubuntu they are in the package ibverbs-providers."
            )
    return 1 if problems else 0
