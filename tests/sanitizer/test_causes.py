"""Each cause has a faulty program that is explained with both sides' values, and a sound twin."""

import re

import pytest
from rdma_loom.cluster import causes
from rdma_loom.guest.protocol import BUSYBOX
from support.sanitizer import leads_to, sanitize

SENT = "QP {near} on one sent "
# For each case: its cause, the sentence, and how the request fails.
ON_INFINIBAND = {
    "lid": (
        "lid",
        r"a QP on one sent a WRITE; QP {far} on one expects it from LID \d+ on port 1, and it came",
        "retry",
    ),
    "gid": ("gid", r"its GID is fe80\w+:\w+0101, and the port on one has \w+:\w+0201$", "retry"),
    "read-depth": ("read-depth", SENT + "a READ; QP {far} on one takes only 0 at once", "invalid"),
    "malformed": ("malformed", "QP {near} on one cannot take that opcode, flag", "operation"),
    "no-route": ("no-route", "QP {far} with DLID 999; the switch has no route", "retry"),
    "qpn": ("qpn", r"QP 0xabcde with DLID \d+; the adapter on one has no such QP", "retry"),
    "psn": ("psn", SENT + "PSN 4242; QP {far} on one expects 0$", "retry"),
    "psn-behind": ("psn", SENT + "PSN 0; QP {far} on one expects 4242$", "retry"),
    "pkey": ("pkey", SENT + "P_Key 0xffff; QP {far} on one has P_Key 0x0000$", "retry"),
    "mtu": ("mtu", "packets of 1024 bytes; QP {far} on one has a path MTU of 512$", "invalid"),
    "state": ("state", "QP {far} on one is in INIT", "retry"),
    "qp-access": ("access", SENT + "a WRITE; QP {far} .* qp_access_flags", "invalid"),
    "no-receive": ("no-receive", SENT + "a SEND; QP {far} on one has no receive", "RNR"),
    "short-receive": ("length", "QP {far} on one has 100 bytes .* at least 256$", "invalid"),
    "key": ("key", SENT + "a WRITE; QP {far} on one has no region under key 0x123$", "access"),
    "local-key": ("key", "QP {near} on one has no region under key 0x123; wr_id 0", "protection"),
    "bounds": ("bounds", r"256 bytes at 0x(\w+)0 .* not hold 256 bytes at 0x(?:\1)1$", "access"),
    "access": ("access", SENT + "a READ; QP {far} .* without REMOTE_READ", "access"),
    "cable": ("cable", "the cable of the switch's port 3 is down", "retry"),
    "qkey": ("qkey", SENT + "Q_Key 0x222; QP {far} on one has Q_Key 0x11111111$", None),
    "datagram-no-receive": ("no-receive", "QP {far} on one has no receive posted", None),
    "datagram-no-route": ("no-route", "the switch has no route", None),
}
ON_IWARP = {
    "no-receive": ("no-receive", "sent a SEND; QP {far} on one had no receive posted"),
    "short-receive": ("length", "QP {far} on one has 100 bytes .* at least 256$"),
    "key": ("key", "a QP on one sent a WRITE; QP {far} on one has no region under key 0x123$"),
    "local-key": ("key", "QP {near} on one has no region under key 0x123; wr_id 0"),
    "bounds": ("bounds", r"256 bytes at 0x(\w+)0 .* not hold 256 bytes at 0x(?:\1)1$"),
    "access": ("access", "sent a READ; QP {far} .* without REMOTE_READ"),
    "cable": ("cable", "QP {near} on one is on a link that has gone down"),
}
USER, OTHER = 1000, 1001


def recorded(guest, reader=0):
    text = guest.run(["loom-why"]).stdout
    places = [*re.findall(r"^lid (\d+)", text, re.MULTILINE), guest.env.get("LOOM_SIW_ADDR")]
    return causes.parse("one", text, dict.fromkeys(places, "one"), reader)


def run(guest, link, case, twin, reader=0, prefix=()):
    """Returns its findings, and the causes that name one of its QPs."""
    guest.run("echo >/sys/kernel/tracing/instances/loom/trace")
    done, findings = sanitize(guest, [*prefix, "causes", link, case, twin])
    assert done.status in (0, 122), done
    numbers = dict(zip(("near", "far"), done.stdout.split()))
    ours = re.compile(rf"QP ({'|'.join(numbers.values())}|0xabcde)\b")
    told = causes.worth_telling(recorded(guest, reader), has_failed=True)
    return findings, [cause for cause in told if ours.search(cause.sentence)], numbers


def explains(told, name, sentence, numbers):
    pattern = sentence.format(**numbers)
    return any(cause.name == name and re.search(pattern, cause.sentence) for cause in told)


@pytest.mark.needs("ib")
@pytest.mark.parametrize("case", ON_INFINIBAND)
def test_on_infiniband(guest, case):
    name, sentence, status = ON_INFINIBAND[case]
    try:
        findings, told, numbers = run(guest, "ib", case, "faulty")
    finally:
        if case == "cable":
            guest.run("loom-fault port loomib1 up; loom-sm ready", 240)
    assert explains(told, name, sentence, numbers), causes.lines(told)
    assert any(cause.is_unnoticed for cause in told) == (not status)
    if status:
        assert any("wr_id 0 fails: " in cause.sentence for cause in told)
        failed = next(one for one in findings if one["kind"] == "failed-request")
        assert status in failed["title"] and leads_to(failed, "causes.cpp", "any")
    assert run(guest, "ib", case, "mended")[:2] == ([], [])


@pytest.mark.needs("siw")
@pytest.mark.parametrize("case", ON_IWARP)
def test_on_iwarp(guest, case):
    try:
        _, told, numbers = run(guest, "siw", case, "faulty")
    finally:
        if case == "cable":
            guest.run("loom-fault port siw0 up")
    assert explains(told, *ON_IWARP[case], numbers), causes.lines(told)
    assert run(guest, "siw", case, "mended")[:2] == ([], [])


@pytest.mark.needs("ib")
def test_an_ordinary_user_sees_no_other_users_keys(guest):
    # With this right it can reach the cache, wherever that is.
    right = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    as_user = ["setpriv", f"--reuid={USER}", *right]
    (cause,) = run(guest, "ib", "qkey", "faulty", USER, as_user)[1]
    assert cause.sentence.endswith("has Q_Key 0x11111111")
    (cause,) = (one for one in recorded(guest, OTHER) if one == cause)
    assert re.fullmatch(r"QP 0x\w+ .* Q_Key \(hidden\); QP 0x\w+ .* \(hidden\)", cause.sentence)

    failed = causes.parse("one", "1.5: cause=key owner=0 unnoticed=0 wr_id 77 fails", {}, OTHER)
    assert causes.lines(failed) == ["key: wr_id (hidden) fails"]

    words = [BUSYBOX, "cat", "/sys/kernel/tracing/instances/loom/trace"]
    refused = guest.run(words, check=False, user=OTHER)
    assert "Permission denied" in refused.stderr and refused.stderr.startswith("cat:")
