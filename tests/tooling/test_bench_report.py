"""What `make bench` makes of its figures."""

import json
from xml.etree import ElementTree

import pytest
from bench import chart, main, stored, tables
from bench.stored import Key, Results
from rdma_loom.host import LoomError


@pytest.fixture
def results():
    """Speed-ups of 8 and of one half."""
    costs = {
        ("loom-siw", "write-list-64"): [9000.0, 2000.0, 1000.0],
        ("siw", "write-list-64"): [16000.0],
        ("loom-siw", "connect"): [800000.0],
        ("siw", "connect"): [400000.0],
    }
    samples = {Key("instructions", key[0], "local", key[1]): got for key, got in costs.items()}
    return Results({"Kernel": "6.12"}, samples)


def test_targets_are_judged_by_the_median(results):
    judged = [(target.measured, target.met) for target in stored.targets(results)]
    assert judged == [(pytest.approx(2), True), (8, True), (0.5, False)]


def test_the_table_has_costs_ratios_and_misses(results):
    lines = tables.report(results).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert ["write-list-64", "2.00", "16.0", "8.00"] in rows
    assert ["geometric mean", "", "", "2.00"] in rows
    assert ["loom-siw over siw: lowest of all (local connect)", "0.50", "≥ 0.95", "MISSED"] in rows


def test_the_chart_puts_a_gain_to_the_right_of_a_loss(results, tmp_path):
    assert chart.draw(results, tmp_path / "chart.svg")
    *_, gain, loss = ElementTree.parse(tmp_path / "chart.svg").iterfind("{*}circle")
    assert float(gain.get("cx")) > float(loss.get("cx"))


def test_saved_results_come_back_the_same(results, tmp_path):
    stored.save(results, tmp_path / "results.json")
    assert stored.load(tmp_path / "results.json") == results


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("", "is not a results file"),
        ("[]", "is not a results file"),
        (json.dumps({"version": 2}), "has format version 2"),
        (json.dumps({"version": 1, "environment": {}, "figures": [{}]}), "is not a results file"),
    ],
)
def test_another_file_is_refused(tmp_path, text, complaint):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(LoomError, match=complaint):
        stored.load(tmp_path / "results.json")


def test_patterns_select_and_a_mistake_lists_the_choices():
    names = ["write-64", "write-64k", "read-64"]
    assert main.select("read-64,*-64", names) == ["write-64", "read-64"]
    with pytest.raises(LoomError, match="'send' matches none of: write-64, write-64k, read-64"):
        main.select("read-64,send", names)
