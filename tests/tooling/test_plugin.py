"""The pytest plugin, as another project meets it."""

import sys
from xml.etree import ElementTree

from rdma_loom.toolbox import tools
from support.launcher import finish

CASES = """
import pytest

pytestmark = pytest.mark.cluster(link=[], pcap=True, env={"GIVEN": "by the marker"})


def test_first(cluster):
    assert cluster["node1"].run("echo $GIVEN").stdout == "by the marker\\n"
    cluster["node1"].run("touch /run/first; sleep 1000 >&- 2>&- & echo $! >/run/pid")


def test_reuse(cluster):
    cluster["node1"].run("[ -e /run/first ]; ! grep -s sleep /proc/$(cat /run/pid)/cmdline")


def test_failure(cluster):
    cluster["node1"].run("echo '<5>a clue' >/dev/kmsg; ping -c 1 -s 777 node1; false")


@pytest.mark.xfail
def test_warning(cluster):
    cluster["node1"].run("echo '<4>WARNING: planted' >/dev/kmsg")


def test_afterwards(cluster):
    cluster["node1"].run("[ ! -e /run/first ]")


@pytest.mark.cluster(nodes=33)
def test_too_many(cluster):
    pass


@pytest.mark.cluster(node=2)
def test_misspelt(cluster):
    pass
"""


def test_a_worker_reuses_its_cluster_and_attaches_what_explains_a_failure(with_plugin, tmp_path):
    (tmp_path / "test_cases.py").write_text(CASES)
    options = ["-n2", "--dist=loadfile", "--junitxml=junit.xml", f"--basetemp={tmp_path}/temporary"]
    done = finish([sys.executable, "-m", "pytest", *options], cwd=tmp_path, env=with_plugin)
    report = ElementTree.parse(tmp_path / "junit.xml")
    cases = {case.get("name"): case for case in report.iter("testcase")}
    verdicts = {
        name: "".join(part.text for part in case if part.tag in ("failure", "error"))
        for name, case in cases.items()
    }

    passed = [name for name, verdict in verdicts.items() if not verdict]
    assert passed == ["test_first", "test_reuse", "test_afterwards"], done.stdout
    assert "node1: the kernel reported a fault" in verdicts["test_warning"]
    assert "nodes: 33 is not between 1 and 32" in verdicts["test_too_many"]
    assert "but not node." in verdicts["test_misspelt"]
    assert "kernel log of node1" in done.stdout and "] a clue\n" in done.stdout

    capture = cases["test_failure"].find("properties/property[@name='capture']").get("value")
    assert capture in done.stdout
    assert "length 785" in tools.run(["tcpdump", "-Z", "root", "-nr", capture])
    assert len(list(tmp_path.glob("temporary/*/captures[0-9]*/*.pcap"))) == 2


def test_a_project_that_asks_for_no_cluster_loads_none_of_the_launcher(with_plugin, tmp_path):
    case = "import sys\n\ndef test_plain():\n    assert 'rdma_loom' not in sys.modules\n"
    (tmp_path / "test_plain.py").write_text(case)
    done = finish([sys.executable, "-m", "pytest"], cwd=tmp_path, env=with_plugin)
    assert " 1 passed " in done.stdout
