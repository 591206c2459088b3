"""The kernels that a guest can boot: Debian's, built from Debian's source, or a developer's."""

import functools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .. import cache
from ..host import JOBS, VM, LoomError, digest, step
from ..toolbox import linux, tools
from ..toolbox.tools import run

DEFAULT = "6.12"
PACKAGED = ("6.1", "6.12", "7.3", "reference")
# The series and the configuration fragments of each kernel that is built here.
BUILT = {"debug": ("6.12", ("small", "debug"))}
NAMES = (*PACKAGED, *BUILT)
SERIES = {name: linux.SETS[name].series for name in PACKAGED} | {n: BUILT[n][0] for n in BUILT}

# Without these a guest cannot boot, our modules cannot load, or a link cannot come up.
REQUIRED_OPTIONS = """
    MODULES MODULE_UNLOAD BLK_DEV_INITRD DEVTMPFS TMPFS CGROUPS SERIAL_8250_CONSOLE VIRTIO_PCI
    VIRTIO_CONSOLE NET_9P_VIRTIO 9P_FS OVERLAY_FS CONFIGFS_FS INET IPV6 VETH INFINIBAND
    INFINIBAND_USER_ACCESS INFINIBAND_USER_MAD INFINIBAND_ADDR_TRANS INFINIBAND_VIRT_DMA
    INFINIBAND_IPOIB RDMA_RXE VIRTIO_NET
""".split()

# An emulated guest is slow to decompress, so the modules that it loads most are kept plain.
OFTEN_LOADED = ("drivers/infiniband", "drivers/nvme", "fs/9p", "fs/netfs", "fs/overlayfs", "net/9p")


@dataclass(frozen=True)
class Kernel:
    name: str
    release: str
    image: Path
    modules: Path  # what a guest sees as /lib/modules/<release>
    headers: Path | None  # None if modules cannot be built for it here

    @property
    def series(self) -> str:
        return ".".join(re.findall(r"\d+", self.release)[:2])

    @property
    def is_ours(self) -> bool:
        """Whether it comes from the cache, and not from the user's tree."""
        return self.name in NAMES

    @property
    def root(self) -> Path:
        """The folder that holds lib/modules."""
        return self.modules.parents[2]

    @functools.cache
    def options(self) -> dict[str, str]:
        config = self.headers / ".config" if self.headers else self.modules / "config"
        return dict(re.findall(r"^CONFIG_(\w+)=(.*)$", config.read_text(), re.MULTILINE))


def _prepare_packaged(folder: Path) -> None:
    (modules,) = (folder / "lib/modules").iterdir()
    packed = [m for part in OFTEN_LOADED for m in (modules / "kernel" / part).rglob("*.ko.xz")]
    if packed:
        run(["xz", "-d", *packed])
    run(["depmod", "-b", folder, modules.name])
    for makefile in folder.glob("usr/src/linux-headers-*-amd64/Makefile"):
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{folder}/usr/src/"))
        # With no vmlinux to refer to, Kbuild makes no BTF for modules, and needs no pahole.
        makefile.with_name("vmlinux").unlink(missing_ok=True)


def _packaged(name: str) -> Kernel:
    folder = linux.unpacked(name, _prepare_packaged)
    (modules,) = (folder / "lib/modules").iterdir()
    image = next(p for p in (*folder.glob("boot/vmlinuz-*"), modules / "vmlinuz") if p.is_file())
    headers = folder / f"usr/src/linux-headers-{modules.name}"
    return Kernel(name, modules.name, image, modules, headers if headers.is_dir() else None)


def source(series: str) -> Path:
    """Debian's source tree of a kernel series."""

    def extract(folder: Path) -> None:
        with step(f"extracting the source of Linux {series}"):
            (packed,) = folder.glob("usr/src/linux-source-*.tar.xz")
            run(["tar", "-C", folder, "--no-same-owner", "-xf", packed])
            shutil.rmtree(folder / "usr")

    return next(linux.unpacked(f"source-{series}", extract).glob("linux-source-*"))


def _built(name: str) -> Kernel:
    series, fragments = BUILT[name]
    tree = source(series)
    config = "".join((VM / f"config/{fragment}.config").read_text() for fragment in fragments)

    def build(folder: Path) -> None:
        tools.need("kernel")
        (folder / "fragment").write_text(config)
        make = ["make", "-s", f"-j{JOBS}", "-C", str(tree), f"O={folder}/build"]
        with step(f"building the {name} kernel; this is done once"):
            run([*make, f"KCONFIG_ALLCONFIG={folder}/fragment", "allnoconfig"])
            run([*make, "bzImage", "modules"])

    settings = re.findall(r"^CONFIG_.*", config, re.MULTILINE)
    folder = cache.entry(f"kernel-{name}-{digest(tree.parent.name, *settings)}", build)
    return _from_tree(name, folder / "build")


def check_options(options: dict[str, str], where: Path) -> None:
    missing = [f"CONFIG_{option}" for option in REQUIRED_OPTIONS if option not in options]
    if missing:
        raise LoomError(f"{where} lacks {', '.join(missing)}. Set and rebuild.")
    if options["INFINIBAND_USER_ACCESS"] != "m" or options.get("RDMA_SIW") == "y":
        raise LoomError(
            f"{where} has the stock rdma_ucm or siw built in, so ours cannot replace it. "
            "Set CONFIG_INFINIBAND_USER_ACCESS=m, and CONFIG_RDMA_SIW=m or n."
        )


def _from_tree(name: str, tree: Path) -> Kernel:
    """The kernel in a build tree, which is only read."""
    image = tree / "arch/x86/boot/bzImage"
    order = tree / "modules.order"
    for needed in (tree / ".config", image, order, tree / "Module.symvers"):
        if not needed.is_file():
            raise LoomError(f"{needed} does not exist. Run `make bzImage modules` in {tree}.")
    release = (tree / "include/config/kernel.release").read_text().strip()
    built = [Path(line).with_suffix(".ko") for line in order.read_text().split()]

    def index(folder: Path) -> None:
        modules = folder / "lib/modules" / release
        for module in built:
            link = modules / "kernel" / module
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(tree / module)
        modules.mkdir(parents=True, exist_ok=True)
        for listing in (order, *tree.glob("modules.builtin*")):
            shutil.copy(listing, modules)
        run(["depmod", "-b", folder, release])

    changed = max(p.stat().st_mtime_ns for p in (image, *(tree / m for m in built)) if p.exists())
    folder = cache.entry(f"index-{digest(str(tree), str(changed))}", index)
    kernel = Kernel(name, release, image, folder / "lib/modules" / release, tree)
    check_options(kernel.options(), tree / ".config")
    return kernel


@functools.cache
def get(name: str = DEFAULT, kdir: str | None = None) -> Kernel:
    """The kernel in the build tree `kdir` if one is given, or else the one called `name`."""
    tools.need("run")
    if kdir:
        tree = Path(kdir).expanduser().resolve()
        return _from_tree(f"kdir-{digest(str(tree))}", tree)
    if name in PACKAGED:
        return _packaged(name)
    if name in BUILT:
        return _built(name)
    raise LoomError(f"there is no kernel called {name!r}. Choose from {', '.join(NAMES)}.")
