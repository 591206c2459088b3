"""Making Debian's programs run from the folder that they were unpacked in.

Each program is pointed at the toolbox's own loader and libraries. That needs no privilege and no
namespace, works alike on the host and in a guest, and leaves nothing in the environment that the
host's programs could meet.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..host import Command, run

LIBRARIES = "usr/lib/x86_64-linux-gnu"
LOADER = f"{LIBRARIES}/ld-linux-x86-64.so.2"
SHIMS = "shims"
ELF_64 = b"\x7fELF\x02"
PT_DYNAMIC, PT_INTERP = 2, 3
PROVIDERS = ("siw", "rxe")
PERL_FOLDERS = (
    *(f"{LIBRARIES}/{name}" for name in ("perl5/5.40", "perl-base", "perl/5.40")),
    *("usr/share/perl5", "usr/share/perl/5.40"),
)


def library_path(root: Path) -> str:
    return f"{root}/{LIBRARIES}:{root}/{LIBRARIES}/libibverbs"


def _patchelf(root: Path, options: Command, files: Sequence[Path]) -> str:
    """It cannot rewrite itself, so it is the one program that is started through the loader."""
    loader: Command = [root / LOADER, "--library-path", root / LIBRARIES]
    patchelf = [*loader, root / "usr/bin/patchelf"]
    return run([*patchelf, *options, *files], {"LC_ALL": "C"}) if files else ""


def _segments(head: bytes) -> set[int]:
    offset, size, count = struct.unpack_from("<Q14xHH", head, 32)
    return {struct.unpack_from("<I", head, offset + size * n)[0] for n in range(count)}


def _point_at_libraries(root: Path, programs: list[Path], libraries: list[Path]) -> None:
    """A program's RPATH also serves its libraries, but not one that has a search path itself."""
    files = programs + libraries
    groups = defaultdict(list)
    for file, own in zip(files, _patchelf(root, ["--print-rpath"], files).splitlines()):
        if own or file in programs:
            groups[own].append(file)
    for own, group in groups.items():
        folders = [f"{root}{f}" if f.startswith("/") else f for f in own.split(":") if f]
        search = ":".join([*folders, library_path(root)])
        _patchelf(root, ["--force-rpath", "--set-rpath", search], group)
    _patchelf(root, ["--set-interpreter", root / LOADER], programs)


def _point_at_interpreter(root: Path, script: Path) -> None:
    def ours(line: re.Match[bytes]) -> bytes:
        folder = SHIMS if line[1] == b"perl" else "usr/bin"
        return b"#!%s/%s" % (bytes(root / folder), line[1])

    named = rb"\A#! ?(?:/usr)?/bin/(?:env +)?(perl|python3[\d.]*|bash)\b"
    text = script.read_bytes()
    if re.match(named, text):
        script.write_bytes(re.sub(named, ours, text))


def files(root: Path, paths: Iterable[Path]) -> None:
    """Have the programs and scripts among `paths` use the toolbox at `root`."""
    programs, libraries = [], []
    for path in paths:
        is_library = bool(re.search(r"\.so($|\.\d)", path.name))
        if path.name == "patchelf" or not (is_library or path.stat().st_mode & 0o100):
            continue
        with path.open("rb") as file:
            head = file.read(4096)
        if head.startswith(b"#!"):
            _point_at_interpreter(root, path)
        elif head.startswith(ELF_64):
            if is_library and PT_DYNAMIC in _segments(head):
                libraries.append(path)
            elif PT_INTERP in _segments(head):
                programs.append(path)
    _point_at_libraries(root, programs, libraries)

    # Left to look for providers, libibverbs would find the host's, which suit only the host's copy.
    verbs = [path for path in libraries if path.name.startswith("libibverbs.so.")]
    for provider in PROVIDERS if verbs else ():
        (library,) = (root / LIBRARIES / "libibverbs").glob(f"lib{provider}-rdmav*.so")
        _patchelf(root, ["--add-needed", library.name], verbs)


def write_shims(root: Path) -> None:
    """Stand-ins for the programs that must be told where their data is, and for the names that
    Debian's installation scripts would have made. They come first on the toolbox's PATH.
    """
    link = f"-dynamic-linker {root}/{LOADER} --disable-new-dtags -rpath {library_path(root)}"
    link += f" -rpath-link {library_path(root)}"
    (root / "gcc.specs").write_text(f"*endfile:\n+ %{{!static:{link}}}\n\n")
    for_gcc = f"--sysroot={root} -specs={root}/gcc.specs"
    for_clang = f"--sysroot={root} --start-no-unused-arguments -Wl,{link.replace(' ', ',')}"
    perl = ":".join(f"{root}/{folder}" for folder in PERL_FOLDERS)
    pkgconfig = f"PKG_CONFIG_LIBDIR={root}/{LIBRARIES}/pkgconfig:{root}/usr/share/pkgconfig"
    m4 = f"M4={root}/usr/bin/m4"
    mpi = " ".join(f"{part}_DESTDIR={root}" for part in ("OPAL", "PMIX", "PRTE"))
    mpi += f" PMIX_MCA_mca_base_component_path={root}/{LIBRARIES}/pmix2/lib/pmix"
    mpi += " PMIX_MCA_pcompress_base_silence_warning=1"
    shims = {  # the variables, the program and its first options
        "awk": ("", "mawk", ""),
        "bison": (f"{m4} BISON_PKGDATADIR={root}/usr/share/bison", "bison", ""),
        "c++": ("", "g++", for_gcc),
        "cc": ("", "gcc", for_gcc),
        "clang": ("", "clang-19", f"{for_clang} --end-no-unused-arguments"),
        "file": (f"MAGIC={root}/usr/lib/file/magic.mgc", "file", ""),
        "flex": (m4, "flex", ""),
        "g++": ("", "g++", for_gcc),
        "gcc": ("", "gcc", for_gcc),
        "mpicc": (mpi, "mpicc.openmpi", ""),
        "mpirun": (mpi, "mpirun.openmpi", ""),
        "perl": (f'PERL5LIB="$PERL5LIB${{PERL5LIB:+:}}{perl}"', "perl", ""),
        "pkg-config": (f"PKG_CONFIG_SYSROOT_DIR={root} {pkgconfig}", "pkgconf", ""),
        "prted": (mpi, "prted", ""),
        "tshark": (f"WIRESHARK_DATA_DIR={root}/usr/share/wireshark", "tshark", ""),
    }
    (root / SHIMS).mkdir(exist_ok=True)
    for name, (variables, program, options) in shims.items():
        shim = root / SHIMS / name
        if (root / "usr/bin" / program).exists() and not shim.exists():
            new = shim.with_suffix(".new")
            command = f'{variables} exec {root}/usr/bin/{program} {options} "$@"'
            new.write_text(f"#!{root}/usr/bin/dash\n{command}\n")
            new.chmod(0o755)
            new.replace(shim)
