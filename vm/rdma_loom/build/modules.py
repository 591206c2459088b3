"""Builds of our modules, and of the in-tree siw that they are compared with."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import cache, host
from ..host import BUILD, CACHE, IS_CHECKOUT, JOBS, SOURCE, LoomError, digest, step, suits_kbuild
from ..toolbox import tools
from . import kernels
from .kernels import Kernel

SOURCE_FOLDERS = ("kernel", "uapi", "tests/support/kernel")


def folder(kernel: Kernel) -> Path:
    """Where our modules are built for `kernel`. Kbuild cannot take every path."""
    if suits_kbuild(BUILD):
        return BUILD / "modules" / kernel.name
    return CACHE / f"modules-{digest(str(BUILD))}" / kernel.name


def _is_source(path: Path) -> bool:
    wanted = path.suffix in (".c", ".h", ".mk") or path.name.startswith("Kbuild")
    return wanted and not path.name.endswith(".mod.c")


def _mirror(target: Path) -> None:
    """Link the sources into `target`, because Kbuild writes beside the sources that it reads."""
    for link in target.rglob("*"):
        if link.is_symlink() and not link.exists():
            link.unlink()
    found = (path for name in SOURCE_FOLDERS for path in (SOURCE / name).rglob("*"))
    for path in (SOURCE / "Kbuild", *filter(_is_source, found)):
        link = target / path.relative_to(SOURCE)
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def _kbuild(kernel: Kernel, target: Path, arguments: Sequence[str]) -> str:
    if not kernel.headers:
        raise LoomError(f"modules cannot be built for the {kernel.name} kernel.")
    command = ["make", "-s", f"-j{JOBS}", "-C", str(kernel.headers), f"M={target}", *arguments]
    if kernel.is_ours:
        # Debian 12's kernels ask for their compiler by name. The next ones keep the same ABI.
        env = tools.environment()
        command += ["CC=gcc", "CONFIG_CC_VERSION_TEXT=", "CC_VERSION_TEXT="]
        command += ["CONFIG_PAHOLE_VERSION=0", "PAHOLE_VERSION=0"]  # no BTF is made
    else:
        # The user's tree was built with the user's compiler.
        env = host.environment() | {"LC_ALL": "C"}
        env["PATH"] = f"{env.get('PATH', os.defpath)}:{tools.PATH}"
    command += ["CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]
    return host.run(command, env, stderr=subprocess.STDOUT)


def build(
    kernel: Kernel,
    only: Sequence[str] = (),
    tests: bool = False,
    arguments: Sequence[str] = (),
    quiet: bool = False,
) -> str:
    """Bring our modules up to date, and return the compiler's warnings.

    `only` names folders of kernel/ and tests/support/kernel/. Each module is linked from ko/.
    """
    target = folder(kernel)
    if not IS_CHECKOUT and kernel.is_ours and (target / cache.STAMP).exists():
        return ""  # neither the source nor the kernel can have changed
    # Reports are decoded to lines even where the kernel itself has no debugging information.
    arguments = ["W=1", "KCFLAGS=-g", *arguments]
    if "GCOV_KERNEL" in kernel.options():
        # gcov derives most counts from a few, so one lost update would make up others.
        arguments += ["GCOV_PROFILE=y", "KCFLAGS+=-fprofile-update=atomic"]
    if only:
        arguments.append(f"LOOM_MODULES={' '.join(only)}")
    if tests:
        arguments.append("LOOM_TESTS=y")
    with cache.locked(target), step(f"building the modules for Linux {kernel.release}"):
        _mirror(target)
        warnings = _kbuild(kernel, target, arguments)
        (target / "ko").mkdir(exist_ok=True)
        for line in (target / "modules.order").read_text().split():
            module = (target / line).with_suffix(".ko")
            link = target / "ko" / module.name
            if not link.is_symlink():
                link.symlink_to(os.path.relpath(module, link.parent))
        (target / cache.STAMP).touch()
    if not quiet:
        sys.stderr.write(warnings)
    return warnings


def stock_siw(kernel: Kernel, gso: bool = False) -> Path:
    """The in-tree siw.ko for `kernel`; with `gso`, built with its GSO constant switched on."""
    shipped = next(kernel.modules.rglob("siw.ko*"), None)
    if shipped and not gso:
        return shipped
    if not kernel.is_ours:
        raise LoomError(f"{kernel.headers} has no siw.ko. Set CONFIG_RDMA_SIW=m and rebuild.")

    def fill(target: Path) -> None:
        driver = kernels.source(kernels.SERIES[kernel.name]) / "drivers/infiniband/sw/siw"
        shutil.copytree(driver, target, dirs_exist_ok=True)
        if gso:
            main = target / "siw_main.c"
            text, count = re.subn(r"(const bool try_gso);", r"\1 = true;", main.read_text())
            if count != 1:
                raise LoomError(f"the in-tree siw of {kernel.release} has no try_gso constant.")
            main.write_text(text)
        with step(f"building the in-tree siw for Linux {kernel.release}"):
            _kbuild(kernel, target, ["CONFIG_RDMA_SIW=m"])

    variant = "stock-siw-gso" if gso else "stock-siw"
    return cache.entry(f"{variant}-{digest(str(kernel.root))}", fill) / "siw.ko"
