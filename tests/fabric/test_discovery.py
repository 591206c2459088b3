"""ibnetdiscover in a guest gives back the topology that the fabric was given."""

import pytest
from support.topologies import FILES, listed_graph, plain_graph


def case(file):
    marks = [pytest.mark.cluster(link="ib", topology=file)]
    return pytest.param(
        file, id=file.name, marks=marks + [pytest.mark.slow] * (file.stem != "rates")
    )


@pytest.mark.parametrize("file", map(case, FILES))
def test_the_graph_comes_back(cluster, file):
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
