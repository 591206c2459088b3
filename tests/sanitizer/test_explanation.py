"""Which causes the launcher prints after a command. The guide's examples show a real run."""

from rdma_loom.cli import explanation
from rdma_loom.cluster.causes import Cause


def printed(monkeypatch, earlier, later, has_failed):
    """Each cause is given as its name, its sentence, and whether nothing else tells of it."""
    said = []
    monkeypatch.setattr(explanation, "say", said.append)
    causes = [Cause(f"node1 {n}", *one) for n, one in enumerate([*earlier, *later])]
    answers = iter([causes[: len(earlier)], causes])
    told = explanation.Explanation(lambda: next(answers))
    told.take(has_failed)
    told.print()
    return said


def test_a_success_tells_only_of_its_own_silent_losses(monkeypatch):
    lost, resent, flushed = ("qkey", "a", True), ("psn", "b", False), ("flush", "c", False)
    later = [resent, lost, flushed, lost]
    assert printed(monkeypatch, [lost], later, False) == ["why: qkey: a (2 times)"]
    assert printed(monkeypatch, [lost], later, True) == ["why: psn: b", "why: qkey: a (2 times)"]


def test_many_of_one_kind_do_not_crowd_another_out(monkeypatch):
    later = [*(("psn", str(n), False) for n in range(50)), ("cable", "down", False)]
    said = printed(monkeypatch, [], later, True)
    assert said[18:20] == ["why: psn: 18", "why: cable: down"] and "and 31 more" in said[20]
