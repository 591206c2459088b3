"""One compilation database, for clang's tools, over the kernel code and the user code."""

import json
import re
import shlex
from pathlib import Path

from ..host import SOURCE
from . import modules, userspace
from .kernels import Kernel

Entry = dict[str, str | list[str]]

# gcc's precompiled header, and its options that clang refuses.
PRECOMPILED = re.compile(r" -Winvalid-pch| -include (\"[^\"]*|\S*)cmake_pch\.hxx\"?")
GCC_ONLY = re.compile(
    r"-f(conserve-stack|no-allow-store|min-function|strict-flex|trivial-auto|sanitize|asan)"
    r"|-m(preferred-stack|indirect-branch|function-return|record-mcount|harden-sls|no-fp-ret"
    r"|skip-rax)|-Wp,-MMD|--param"
)


def for_user_code() -> list[Entry]:
    entries = json.loads((userspace.FOLDER / "compile_commands.json").read_text())
    ours = (entry for entry in entries if "cmake_pch" not in entry["file"])
    return [entry | {"command": PRECOMPILED.sub("", entry["command"])} for entry in ours]


def for_kernel_code(kernel: Kernel) -> list[Entry]:
    """From the command that Kbuild records beside each object."""
    mirror = modules.folder(kernel)
    entries: list[Entry] = []
    for record in sorted(mirror.rglob(".*.o.cmd")):
        command = record.read_text().partition("\n")[0].partition(" := ")[2].partition(";")[0]
        words = [word for word in shlex.split(command) if not GCC_ONLY.match(word)]
        # Newer kernels compile from the modules' folder, and older ones from their own.
        folder = kernel.headers if Path(words[-1]).is_absolute() else mirror
        source = (mirror / words[-1]).resolve()
        if source.suffix == ".c" and source.is_relative_to(SOURCE) and ".mod" not in source.name:
            arguments = [*words[:-1], "-Wno-unknown-warning-option", str(source)]
            entries.append({"directory": str(folder), "file": str(source), "arguments": arguments})
    return entries


def write(entries: list[Entry], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(entries, indent=1) + "\n")
