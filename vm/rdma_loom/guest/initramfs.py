"""The small first root of a guest: busybox, and the modules that mount the host's root."""

import lzma
import shutil
from pathlib import Path

from .. import cache
from ..build.kernels import Kernel
from ..host import VM, digest
from ..toolbox.tools import ROOT, run

BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
BUSYBOX = ROOT / "usr/bin/busybox"


def _boot_modules(kernel: Kernel) -> list[Path]:
    """In the order to load them. Those that are built in are left out."""
    modprobe = ["modprobe", "-C", "/dev/null", "-d", str(kernel.root), "-S", kernel.release]
    plan = run([*modprobe, "--show-depends", "-a", *BOOT_MODULES]).splitlines()
    paths = [line.removeprefix("insmod ").strip() for line in plan if line.startswith("insmod ")]
    return [Path(path) for path in dict.fromkeys(paths)]


def get(kernel: Kernel) -> Path:
    init = VM / "guest/init"

    def fill(folder: Path) -> None:
        root = folder / "root"
        for name in ("bin", "dev", "modules"):
            (root / name).mkdir(parents=True)
        shutil.copy(BUSYBOX, root / "bin")
        shutil.copy(init, root / "init")
        for number, module in enumerate(_boot_modules(kernel)):
            data = module.read_bytes()
            plain = lzma.decompress(data) if module.suffix == ".xz" else data
            (root / f"modules/{number:02}.ko").write_bytes(plain)
        names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
        archive = ["cpio", "-o", "-H", "newc", "-R", "0:0", "-F", str(folder / "initramfs")]
        run([BUSYBOX, *archive], input=names.encode(), cwd=root)
        shutil.rmtree(root)

    key = digest(str(kernel.root), str(BUSYBOX), init.read_bytes())
    return cache.entry(f"initramfs-{key}", fill) / "initramfs"
