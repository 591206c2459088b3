"""Checks that the structures of a uapi header are laid out alike on every kind of target."""

import subprocess
from pathlib import Path

from rdma_loom.toolbox import tools

UAPI = Path(__file__).resolve().parents[2] / "uapi"
TARGETS = ["x86_64", "i386", "powerpc64", "powerpc"]


def rows_of(table):
    """Splits lines of the form `name size field:offset...`."""
    return [line.split() for line in table.strip().splitlines()]


def assertions(header, prefix, rows):
    yield f"#include <{header}>"
    for name, size, *fields in rows:
        struct = f"struct {prefix}{name}"
        yield f'_Static_assert(sizeof({struct}) == {size}, "{name}");'
        for field, offset in (entry.split(":") for entry in fields):
            yield f'_Static_assert(__builtin_offsetof({struct}, {field}) == {offset}, "{name}");'


def check_layout(header, prefix, rows, target, folder):
    """Fails on another size or offset, or on hidden padding. `folder` is for scratch files."""
    # All that the headers take from asm/ is in its generic form.
    (folder / "asm").mkdir()
    for name in ("types", "bitsperlong", "posix_types", "ioctl"):
        (folder / f"asm/{name}.h").write_text(f"#include <asm-generic/{name}.h>\n")
    compiler = ["clang-19", f"--target={target}-linux-gnu", "-fsyntax-only", "-Werror=padded"]
    paths = ["-nostdinc", "-I", UAPI, "-I", folder, "-isystem", tools.ROOT / "usr/include"]
    result = subprocess.run(
        [*compiler, *paths, "-x", "c", "-"],
        input="\n".join(assertions(header, prefix, rows)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
