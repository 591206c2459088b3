"""Each kind of installation runs the demo's job in a bare root, with the checkout gone."""

import os
import re
import shutil
import sys

import pytest
from rdma_loom import host
from rdma_loom.toolbox import tools
from support.bare_root import HOME, BareRoot

pytestmark = pytest.mark.slow

WORK = f"{HOME}/my work"
PROGRAM = """
#include <cstdio>
#include <cstdlib>
#include <loom/pair.hpp>

int main() {
  const loom::verbs::CmPair pair(std::getenv("LOOM_SIW_ADDR"));
  std::puts(pair.client.context.name().c_str());
}
"""


@pytest.fixture
def root(tmp_path):
    """It has this cache, to spare a download. test_other_hosts.py starts without one."""
    bare = BareRoot("bookworm", tmp_path / "root", [host.CACHE])
    bare.env["LOOM_CACHE"] = host.CACHE
    bare[WORK].mkdir()
    shutil.copy(host.VM / "demo.sh", bare[WORK])
    return bare


def run_the_demo(root, launcher, then="true"):
    before = root.listing()
    options = ["--link", "siw,sa,ib", "--timeout", "600"]
    root.run([launcher, "run", *options, "--", "sh", "-ec", f"./demo.sh >log; {then} >>log"], WORK)
    assert root.changed_since(before) == [f"{WORK}/log"]
    return root[f"{WORK}/log"].read_text().partition("== All steps passed\n")[1:]


def test_the_action_installs_from_a_clone_once(root):
    clone = f"{HOME}/clone"
    host.run(["git", "clone", host.SOURCE.as_uri(), root[clone]])
    root.env |= {"GITHUB_OUTPUT": "/tmp/output", "GITHUB_PATH": "/tmp/path"}
    root.run([f"{clone}/ci/packaging/action", "describe"])
    outputs = dict(line.split("=") for line in root["/tmp/output"].read_text().splitlines())
    prefix = f"{outputs['cache']}/installed-{outputs['key']}"
    try:
        for is_new in (True, False):
            root.run([f"{clone}/ci/packaging/action", "install"])
            assert root[f"{clone}/build"].exists() == is_new
            shutil.rmtree(root[f"{clone}/build"], ignore_errors=True)
        assert root["/tmp/path"].read_text() == f"{prefix}/bin\n" * 2
        shutil.rmtree(root[clone])
        assert run_the_demo(root, f"{prefix}/bin/rdma-loom")[0]
    finally:
        shutil.rmtree(prefix, ignore_errors=True)


def test_pip_installs_from_a_git_url(root):
    folder = f"{HOME}/a folder of pip's"
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index"]
    host.run([*pip, "--no-cache-dir", "--target", root[folder], f"git+{host.SOURCE.as_uri()}"])
    root.env["PYTHONPATH"] = folder
    assert run_the_demo(root, f"{folder}/bin/rdma-loom")[0]


def test_another_project_gets_the_plugin_from_pip(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index"]
    host.run([*pip, "--no-cache-dir", "--target", tmp_path / "site", f"git+{host.SOURCE.as_uri()}"])
    page = (host.SOURCE / "docs/guide/pytest.md").read_text()
    (test,) = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(test.splitlines()) < 30
    (tmp_path / "project").mkdir()
    (tmp_path / "project/test_crash.py").write_text(test)
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    env["PYTHONPATH"] = str(tmp_path / "site")
    assert " 1 passed " in host.run([sys.executable, "-m", "pytest"], env, cwd=tmp_path / "project")


def test_the_package_has_the_launcher_and_a_library_to_build_with(root, packages):
    host.run(["dpkg-deb", "-x", packages["tools"], root.folder])
    (found,) = root["/usr/lib"].rglob("rdma-loom.pc")
    # With the toolbox's compiler and rdma-core, since the root has neither.
    flags = ["pkgconf", "--cflags", "--libs", found]
    env = os.environ | {"PKG_CONFIG_LIBDIR": f"{tools.ROOT}/usr/lib/x86_64-linux-gnu/pkgconfig"}
    root[f"{WORK}/program.cpp"].write_text(PROGRAM)
    compiler = ["g++", "-std=c++20", "-o", "program", "program.cpp"]
    tools.run([*compiler, *host.run(flags, env).split()], cwd=root[WORK])
    assert run_the_demo(root, "rdma-loom", "./program")[1] == "siw0\n"
