"""The tools in a guest see the topology that the fabric was given."""

import re

import pytest
from support.topologies import FILES, listed_graph, plain_graph


def case(file):
    marks = [pytest.mark.cluster(link="ib", topology=file)]
    return pytest.param(
        file, id=file.name, marks=marks + [pytest.mark.slow] * (file.stem != "rates")
    )


def check_way(cluster):
    """To the farthest of three adapters. Only the ports that ibtracert names are busy."""
    node, packets = cluster["node1"], 200
    own = int(node.guest.read("/sys/class/infiniband/loomib0/ports/1/lid"), 16)
    lids = re.findall(r"^CA +(\d+)", node.run("ibnetdiscover -p", 240).stdout, re.MULTILINE)
    others = [lid for lid in lids if int(lid) not in (0, own)]
    traces = {
        lid: node.run(["ibtracert", own, lid]).stdout
        for lid in (others[0], others[len(others) // 2], others[-1])
    }
    far = max(traces, key=lambda lid: traces[lid].count("\n"))
    way = re.findall(r"-> switch port .* lid (\d+)-.*\n\[(\d+)\]", traces[far])

    def counted():
        shown = node.run("; ".join(f"perfquery {lid} {port}" for lid, port in way)).stdout
        return list(map(int, re.findall(r"PortXmitPkts:\.*(\d+)", shown)))

    def drawn():
        return list(map(int, re.findall(r" sent (\d+) bytes", cluster.map())))

    before = counted(), drawn()
    node.run(["ibping", "-f", "-t", 1, "-c", packets, far], 240, check=False)
    busy = sum(now - then >= 256 * packets for now, then in zip(drawn(), before[1]))
    assert busy == 2 * (1 + len(way))  # the adapter refuses each, and those answers come back
    assert way and all(now - then >= packets for now, then in zip(counted(), before[0]))


def check_graph(cluster, file):
    text = file.read_text()
    if listed := listed_graph(text):
        assert listed_graph(cluster["node1"].run("ibnetdiscover -p", 240).stdout) == listed
        return
    found = cluster["node1"].run("ibnetdiscover", 240).stdout
    has_guids = "guid=" in text
    sizes, rates = plain_graph(text)
    assert rates and plain_graph(found, by_description=not has_guids) == (sizes, rates)
    settings = ("sysimgguid=", "caguid=", "switchguid=", "vendid=", "devid=")
    assert {line for line in text.splitlines() if line.startswith(settings)} <= set(
        found.splitlines()
    )


@pytest.mark.parametrize("file", map(case, FILES))
def test_the_graph_comes_back_and_packets_take_the_traced_way(cluster, file):
    check_graph(cluster, file)
    check_way(cluster)
