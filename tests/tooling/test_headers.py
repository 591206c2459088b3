"""The plain Kbuild command, against the headers of each series that Debian serves."""

import re
import shutil
import subprocess

import pytest
from rdma_loom import host
from rdma_loom.build import kernels
from rdma_loom.toolbox import archive, deb, linux, relocate, tools
from rdma_loom.toolbox.download import NotServed

HEADERS = re.compile(r"linux-headers-(\d+\.\d+)\.\d+(-\d+|\+deb\d+(\+\d+)?)-amd64")
NOT_SOURCE = shutil.ignore_patterns(".*", "*.o", "*.ko", "*.mod", "*.mod.c", "modules.order")
# The toolbox has one compiler for all series, and no pahole.
TOOLBOX = """
    CC=gcc CONFIG_CC_VERSION_TEXT= CC_VERSION_TEXT=
    CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_PAHOLE_VERSION=0 PAHOLE_VERSION=0
""".split()


def served():
    """For each series, the packages that hold its newest headers."""
    newest = {}
    for suite in (*linux.DEBIAN_12, *linux.NEWER):
        try:
            index = archive.index(suite)
        except NotServed:
            continue
        for found in filter(None, map(HEADERS.fullmatch, index.records)):
            names = index.closure([found[0]], re.compile(r"linux-(headers|kbuild)-\d").match)
            build = [index.builds(name)[0] for name in names]
            newest.setdefault(found[1], []).append(build)
    return {
        series: max(builds, key=lambda build: archive.version_key(build[0].version))
        for series, builds in sorted(newest.items())
    }


def pytest_generate_tests(metafunc):
    """Only a slow run asks the archive."""
    if "build" in metafunc.fixturenames:
        builds = served() if metafunc.config.option.slow else {"unasked": []}
        metafunc.parametrize("build", builds.values(), ids=builds)


def unpack(build, root):
    relocate.files(tools.ROOT, deb.unpack(build, root, build[0].name))
    makefile = root / "usr/src" / build[0].name / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))
    return makefile.parent


def copy_source(tree, *folders):
    for folder in folders:
        shutil.copytree(host.SOURCE / folder, tree / folder, ignore=NOT_SOURCE)
    shutil.copy(host.SOURCE / "Kbuild", tree)
    return tree


def make(headers, tree, *arguments, target="modules"):
    command = ["make", f"-j{host.JOBS}", "-C", headers, f"M={tree}", *TOOLBOX, *arguments]
    return tools.run([*command, target], stderr=subprocess.STDOUT)


def steps(output):
    return re.findall(r"^  (PROBE|CC|LD) ", output, re.MULTILINE)


@pytest.mark.slow
def test_every_module_builds_without_a_warning(build, tmp_path):
    tools.need("run")
    headers = unpack(build, tmp_path / "root")
    tree = copy_source(tmp_path / "tree", "kernel", "uapi", "tests/support/kernel")

    output = make(headers, tree, "W=1", "LOOM_TESTS=y")
    assert not re.findall(r".*\bwarning\b.*", output, re.IGNORECASE)
    folders = {file.parent for file in tree.glob("*/**/Kbuild")}
    assert folders and {module.parent for module in tree.rglob("*.ko")} == folders
    assert steps(output).count("PROBE") == 1
    assert not steps(make(headers, tree, "W=1", "LOOM_TESTS=y"))
    for large in tmp_path.iterdir():
        shutil.rmtree(large)


@pytest.fixture
def probe(tmp_path):
    """probe(text) builds a module as if the kernel's headers began with `text`."""
    tree = copy_source(tmp_path / "tree", "kernel/compat")
    (tree / "kernel/tiny").mkdir()
    (tree / "kernel/tiny/Kbuild").write_text("obj-m += tiny.o\n")
    (tree / "kernel/tiny/tiny.c").write_text('#include <linux/module.h>\nMODULE_LICENSE("GPL");\n')
    patch = tmp_path / "patch.h"

    def build(text=None):
        if text is not None:
            patch.write_text(f"{text}\n")
        output = make(kernels.get().headers, tree, f"KCFLAGS=-include {patch}")
        return set(re.findall(r"LOOM_HAVE_\w+", (tree / "probed.h").read_text())), steps(output)

    return build


def test_a_backport_is_noticed_and_nothing_is_asked_twice(probe):
    before, _ = probe("")
    assert probe() == (before, [])
    after, done = probe("struct ib_umem *ib_umem_get_va(void);")
    assert after ^ before == {"LOOM_HAVE_IB_UMEM_GET_VA"}
    assert done[:2] == ["PROBE", "CC"]


def test_cleaning_removes_the_answers(probe, tmp_path):
    """DKMS cleans before it builds, and afterwards."""
    probe("")
    for _ in range(2):
        make(kernels.get().headers, tmp_path / "tree", target="clean")
        assert not [*tmp_path.rglob("*probed*"), *tmp_path.rglob("*.ko")]


def test_a_probe_that_fails_for_another_cause_stops_the_build(probe):
    with pytest.raises(host.LoomError, match="cannot tell what Linux .* offers"):
        probe("#error This compiler is of no use.")
