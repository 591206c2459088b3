"""The tools, installed from a clone or unpacked from their package, with the checkout gone."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from rdma_loom import host

pytestmark = pytest.mark.slow

NOBODY = 65534
SCRIPT = """
    for address in $LOOM_SIW_ADDR $LOOM_ROCE_ADDR $LOOM_IB_ADDR; do
        rping -s -a $address -C 2 -V >/dev/null &
        until rdma resource show cm_id | grep -q "LISTEN.*$address:"; do sleep 0.1; done
        rping -c -a $address -C 2 -V -v
        wait $!
    done
    loom-sa register greeter -d $LOOM_IB_DEV --port 7471
    service-demo greeter ib "$(cat /sys/class/infiniband/$LOOM_IB_DEV/ports/1/gids/0)" 7471
    ./program >answer
    grep -oE '^(loom_)?(siw|ucma|rdma_ucm) ' /proc/modules | sort
"""
PROGRAM = """
#include <cstdio>
#include <cstdlib>
#include <loom/pair.hpp>

int main() {
  const loom::verbs::CmPair pair(std::getenv("LOOM_SIW_ADDR"));
  std::puts(pair.client.context.name().c_str());
}
"""


@pytest.fixture(scope="module")
def public():
    """A folder that every user can enter, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="rdma-loom-installed-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def as_user(public):
    """as_user(words, cwd) runs as an ordinary user with a new home, and returns the output."""
    home = public / "home"
    home.mkdir()
    who = {}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        who = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
    env = proxies | {"HOME": str(home), "PATH": "/usr/bin:/bin"}

    def run(words, cwd=home):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(words, cwd=cwd, env=env, timeout=3600, **options, **who)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(params=["clone", "package"])
def prefix(request, public, tmp_path):
    root = public / f"from a {request.param}"
    if request.param == "package":
        host.run(["dpkg", "-x", request.getfixturevalue("packages")["tools"], root])
        return root / "usr"
    host.run(["git", "clone", host.SOURCE.as_uri(), tmp_path / "clone"])
    host.run(["make", "-C", tmp_path / "clone", "install", f"PREFIX={root}"])
    shutil.rmtree(tmp_path / "clone")
    return root


def test_an_ordinary_user_builds_and_runs_a_program_on_every_link(prefix, public, as_user):
    work = public / "home" / f"my work, {prefix.name}"
    (found,) = prefix.rglob("rdma-loom.pc")
    compile_it = """mkdir "$1"; cd "$1"; printf %s "$2" >program.cpp
        PKG_CONFIG_PATH=$3 pkg-config --cflags --libs rdma-loom |
            xargs g++ -std=c++20 -o program program.cpp"""
    as_user(["sh", "-ec", compile_it, "sh", work, PROGRAM, found.parent])

    options = ["--link", "siw,roce,ib", "--rw", ".", "--timeout", "600"]
    output = as_user([prefix / "bin/rdma-loom", "run", *options, "--", "sh", "-ec", SCRIPT], work)

    assert output.count("ping data: rdma-ping-1:") == 3
    assert "connected; the server says: hello" in output
    assert (work / "answer").read_text() == "siw0\n"
    assert output.split()[-2:] == ["loom_siw", "loom_ucma"]
