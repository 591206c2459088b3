"""The launcher on hosts that have nothing but git, make and Python. It must leave them as they are.

The quick tests bring this checkout and its cache along. The slow one starts from nothing.
"""

import re

import pytest
from rdma_loom import host
from rdma_loom.build import userspace
from rdma_loom.toolbox import relocate, tools
from support.bare_root import HOME, USER, BareRoot, unpacked

PASSED = "== All steps passed\n"


@pytest.fixture
def root(tmp_path, pytestconfig):
    tree = [pytestconfig.option.kdir] if pytestconfig.option.kdir else []
    bare = BareRoot("bookworm", tmp_path / "root", [host.SOURCE, host.CACHE, *tree])
    bare.env["LOOM_CACHE"] = host.CACHE
    return bare


def test_the_demo_runs_as_the_user_and_a_writable_etc_stays_as_it_is(root, run):
    """The set-up of a guest replaces its /etc/hosts, and removes its /etc/resolv.conf."""
    before = root.listing()
    options = ["--link", "siw,sa,ib", "--rw", "/etc", "--user", "--timeout", "600"]
    script = '"$0"; id -u >who; ulimit -l >/dev/stdout; cat /etc/passwd'
    output = root.run([*run, *options, "--", "sh", "-ec", script, host.VM / "demo.sh"])

    assert output.endswith(f"{PASSED}unlimited\n{root['/etc/passwd'].read_text()}")
    assert root.changed_since(before) == [f"{HOME}/who"]
    assert root[f"{HOME}/who"].read_text() == f"{USER}\n"


def test_files_in_a_folder_that_was_made_read_only_are_kept_and_can_be_removed(root, run):
    script = "mkdir /tmp/out; cd /tmp/out; touch 1 2 3; chmod a-w . *"
    words = [*run, "--link", "none", "--", "sh", "-c", script]
    output = root.run(["sh", "-c", '"$@" 2>&1', "-", *words])
    place = re.search(r"wrote /tmp/out/1 and 2 more .* Kept in (\S+) ", output)[1]
    root.run(["rm", "-r", "--interactive=never", place])


def test_the_library_needs_nothing_that_debian_12_lacks():
    def symbols(*words):
        return set(re.findall(r"^(\w+)\S* \w\b", tools.run(["nm", "-P", *words]), re.MULTILINE))

    ours = userspace.FOLDER / "userspace/libloom.a"
    folder = unpacked("bookworm") / relocate.LIBRARIES
    theirs = [folder / name for name in ("libc.so.6", "libgcc_s.so.1", "libstdc++.so.6")]
    needed = symbols("-u", ours) - symbols("-U", ours) - {"_GLOBAL_OFFSET_TABLE_"}
    assert "__cxa_throw" in needed
    lacking = needed - symbols("-DU", *theirs)
    assert not [name for name in lacking if not re.match(r"_?(ibv|rdma|umad)_", name)]


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_make_demo_in_a_clean_clone_changes_only_the_checkout_and_the_cache(suite, tmp_path):
    root = BareRoot(suite, tmp_path / "root")
    root.use_mirror()
    checkout, cache = f"{HOME}/rdma-loom", f"{HOME}/.cache/rdma-loom"
    host.run(["git", "clone", host.SOURCE.as_uri(), root[checkout]])
    root[cache].parent.mkdir()
    before = root.listing()

    assert root.run(["make", "demo"], checkout).endswith(PASSED)
    changed = root.changed_since(before)
    assert cache in changed
    assert not [path for path in changed if not re.match(f"({checkout}|{cache})(/|$)", path)]
    assert root.run(["git", "status", "--porcelain"], checkout) == ""
