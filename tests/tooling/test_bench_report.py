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


def results_of(costs):
    samples = {
        Key(measure, column, route, workload): [cost]
        for (measure, route, workload), columns in costs.items()
        for column, cost in columns.items()
    }
    return Results({}, samples)


def test_targets_are_judged_by_the_median(results):
    judged = [(target.measured, target.met) for target in stored.targets(results)]
    assert judged == [(pytest.approx(2), True), (8, True), (0.5, False)]


def test_costs_are_held_against_tcp_a_new_qp_and_the_wall_clock():
    costs = {
        ("instructions", "local", "send-trip"): {"loom-siw": 130, "tcp": 100},
        ("instructions", "local", "read-trip"): {"loom-siw": 110, "tcp": 100},
        ("instructions", "local", "send-64k"): {"loom-siw": 90, "tcp": 100},
        ("instructions", "veth", "read-64k"): {"loom-siw": 105, "tcp": 100},
        ("instructions", "local", "send-64"): {"loom-siw": 10},
        ("instructions", "local", "send-64-after-1m"): {"loom-siw": 21},
        ("wall", "local", "send-1m"): {"loom-siw": 100, "siw": 90},
        ("wall", "local", "send-64"): {"loom-siw": 10, "siw": 90},
    }
    judged = [
        (target.name.split("(")[1], round(target.measured, 2), target.bound, target.met)
        for target in stored.targets(results_of(costs))
    ]
    assert judged == [
        ("local send-trip)", 1.3, 1.2, False),
        ("veth read-64k)", 1.05, 1.1, True),
        ("local)", 2.1, 1.1, False),
        ("local send-1m)", 0.9, 1, False),
    ]


def test_the_sanitizer_and_the_subnet_are_held_against_their_peers():
    costs = {
        ("instructions", "local", "send-64"): {"loom-ib": 10, "loom-ib-sanitized": 21},
        ("instructions", "local", "send-1m"): {"loom-ib": 10, "loom-ib-sanitized": 25},
        ("subnet", "guests", "write-1m"): {"loom-ib": 10, "rxe": 20},
        ("subnet", "guests", "send-trip"): {"loom-ib": 12, "rxe": 10},
        ("subnet", "guests", "subnet-up"): {"loom-ib": 30, "ibsim": 10},
    }
    results = results_of(costs)
    judged = [(round(one.measured, 2), one.bound, one.met) for one in stored.targets(results)]
    assert judged == [
        (2, 3, False),
        (1.2, 1.5, True),
        (3, 2, False),
        (2.1, 2, False),
        (2.5, 3, True),
    ]
    assert {"### The sanitizer", "### Across guests"} <= {
        line.partition(",")[0] for line in tables.report(results).splitlines()
    }


def test_guests_take_turns_and_outlive_one_that_fails(monkeypatch):
    turns, said = [], []
    monkeypatch.setattr(main, "say", said.append)

    def guest(name, rounds, fails=False):
        for _ in range(rounds):
            turns.append(name)
            yield
        if fails:
            raise LoomError(f"{name} was lost")

    assert main.in_turns([guest("a", 2), guest("b", 2)])
    assert not main.in_turns([guest("c", 1, fails=True), guest("d", 3)])
    assert "".join(turns) == "ababcddd"
    assert said == ["c was lost"]


def test_a_file_of_format_1_opens(tmp_path):
    (tmp_path / "results.json").write_text(
        """{"version": 1, "environment": {"Kernel": "6.12"}, "targets": [], "figures": [
        {"measure": "wall", "column": "siw", "route": "veth", "workload": "connect",
         "samples": [3, 1, 2]}]}"""
    )
    assert stored.load(tmp_path / "results.json").value("wall", "siw", "veth", "connect") == 2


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
