"""QEMU's command line, and the choice between KVM and emulation."""

import functools
import os
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import cache
from ..build.kernels import Kernel
from ..host import LoomError, digest, say
from ..toolbox import tools
from . import initramfs

# QEMU is killed when the launcher ends, however that comes about.
QEMU = [
    *("setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64"),
    *("-L", f"{tools.ROOT}/usr/share/qemu", "-L", f"{tools.ROOT}/usr/share/seabios"),
    *("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"),
]
KVM = ["-accel", "kvm", "-cpu", "host"]
# Westmere has the CRC32C instruction, and no AVX, which is slow to emulate. RDRAND spares
# the guest a wait for entropy.
EMULATED = ["-accel", "tcg", "-cpu", "Westmere,+rdrand"]
COUNTED = [*EMULATED, "-icount", "shift=0,sleep=off"]
KVM_PROBE_SECONDS = 8
BOOT_ARGUMENTS = (
    "console=ttyS0 loglevel=5 log_buf_len=4M panic=-1 oops=panic printk.devkmsg=on "
    "nokaslr net.ifnames=0 no_timer_check tsc=reliable "
    # QEMU can run stale code when one emulated CPU patches the kernel under another, which shows
    # as `Oops: int3`. A boot patches much of it, so the other CPUs are started afterwards.
    "maxcpus=1 noreplace-smp "
    # The rest leaves out what is slow to emulate and has no bearing on RDMA.
    "mitigations=off cryptomgr.notests lsm=capability audit=0 "
    "initcall_blacklist=jent_mod_init,crypto_kdf108_init"
)


@dataclass(frozen=True)
class Export:
    """A folder of the host that the guest can mount over 9p, by its tag."""

    tag: str
    folder: Path
    writable: bool = True


@dataclass(frozen=True)
class Machine:
    """What a guest is made of."""

    kernel: Kernel
    stock: bool = False  # set-ups load the in-tree rdma_ucm and siw
    cpus: int = 2
    memory_mib: int = 2048
    icount: bool = False  # the clock counts instructions, a nanosecond each
    boot_arguments: str = ""
    exports: Sequence[Export] = ()  # besides the host's root and the guest's scratch
    capture: socket.socket | None = None  # the far end of its second serial port
    trunk: socket.socket | None = None  # its connection to loom-fabric
    gdb: bool = False  # QEMU listens for gdb on a socket beside the console's file
    env: dict[str, str] = field(default_factory=dict)


def version() -> str:
    return tools.run([*QEMU, "--version"]).split()[3]


def _kvm_boots(kernel: Kernel) -> bool:
    """/dev/kvm can open and yet hang a guest, so boot one as far as its missing root."""
    boot = ["-serial", "stdio", "-kernel", str(kernel.image), "-append", BOOT_ARGUMENTS]
    try:
        done = subprocess.run(
            [*QEMU, *KVM, "-m", "512", *boot],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=tools.environment(),
            timeout=KVM_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in done.stdout


@functools.cache
def uses_kvm(kernel: Kernel) -> bool:
    choice = os.environ.get("LOOM_ACCEL")
    if choice:
        if choice not in ("kvm", "tcg"):
            raise LoomError(f"LOOM_ACCEL is {choice!r}; it must be kvm or tcg.")
        return choice == "kvm"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False

    def probe(folder: Path) -> None:
        if _kvm_boots(kernel):
            (folder / "works").touch()
        else:
            say("KVM does not work here, so guests are emulated")

    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return (cache.entry(f"kvm-{digest(boot)}", probe) / "works").exists()


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def _export(export: Export) -> list[str]:
    fsdev = f"local,id={export.tag},path={_escaped(export.folder)},security_model=none"
    fsdev += f",multidevs=remap,readonly={'off' if export.writable else 'on'}"
    return ["-fsdev", fsdev, "-device", f"virtio-9p-pci,fsdev={export.tag},mount_tag={export.tag}"]


def command(
    machine: Machine,
    node: int,
    console: Path,
    channel: socket.socket,
    cables: Sequence[socket.socket],
    scratch: Path,
) -> list[str]:
    """A guest's only network devices are its cables, each a datagram socket, and its trunk."""
    kernel = machine.kernel
    words = [*QEMU, *(COUNTED if machine.icount else KVM if uses_kvm(kernel) else EMULATED)]
    words += ["-smp", str(machine.cpus), "-m", str(machine.memory_mib)]
    words += ["-kernel", str(kernel.image), "-initrd", str(initramfs.get(kernel))]
    words += ["-append", f"{BOOT_ARGUMENTS} {machine.boot_arguments}"]
    words += ["-chardev", f"file,id=console,path={_escaped(console)}", "-serial", "chardev:console"]
    words += ["-chardev", f"socket,id=channel,fd={channel.fileno()}", "-device", "virtio-serial"]
    words += ["-device", "virtserialport,chardev=channel,name=loom,nr=1"]
    if machine.capture:
        words += ["-chardev", f"socket,id=capture,fd={machine.capture.fileno()}"]
        words += ["-device", "virtserialport,chardev=capture,nr=2"]
    own = (Export("cached", Path("/"), writable=False), Export("scratch", scratch))
    for export in (*own, *machine.exports):
        words += _export(export)
    for number, cable in enumerate(cables):
        mac = f"52:54:00:00:{number:02x}:{node:02x}"
        words += ["-netdev", f"dgram,id=cable{number},local.type=fd,local.str={cable.fileno()}"]
        words += ["-device", f"virtio-net-pci,netdev=cable{number},mac={mac},romfile="]
    if machine.trunk:
        words += ["-netdev", f"stream,id=trunk,addr.type=fd,addr.str={machine.trunk.fileno()}"]
        words += ["-device", f"virtio-net-pci,netdev=trunk,mac=52:54:00:00:ff:{node:02x},romfile="]
    if machine.gdb:
        stub = _escaped(console.with_name("gdb"))
        words += ["-chardev", f"socket,id=gdb,path={stub},server=on,wait=off"]
        words += ["-gdb", "chardev:gdb"]
    return words
