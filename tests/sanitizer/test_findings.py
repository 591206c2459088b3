"""Each finding has a faulty program that is reported at its line, and a twin that is not."""

import re

import pytest
from support.sanitizer import FOUND, leads_to, sanitize

IB, SIW, BOTH = ["ib"], ["siw"], ["ib", "siw"]
CASES = {
    "changed": (BOTH, "buffer-changed", r"WRITE of 256 bytes at 0x\w+, .*; byte 255 differs"),
    "changed-large": (IB, "buffer-changed", "byte 4096 or a later one differs"),
    "changed-word": (IB, "buffer-changed", "or a later one"),
    "changed-end": (IB, "buffer-changed", "or a later one"),
    "changed-inline": (IB, "buffer-changed", "WRITE of 64 bytes"),
    "changed-unsignalled": (IB, "buffer-changed", "changed before its completion"),
    "answered": (BOTH, "buffer-changed", "SEND of 256 bytes"),
    "answered-in-place": (IB, "buffer-changed", "byte 0 differs"),
    "answered-by-write": (BOTH, "buffer-changed", "byte 0 differs"),
    "given-up": (IB, "buffer-changed", "SEND of 256 bytes"),
    "extended": (IB, "buffer-changed", r"wr_id 0, QP 0x\w+ on loomib0"),
    "threads": (IB, "buffer-changed", "WRITE of 8 bytes"),
    "freed": (IB, "buffer-freed", "buffer freed while"),
    "reallocated": (IB, "buffer-freed", "buffer freed while"),
    "unmapped": (IB, "buffer-freed", "buffer unmapped while .* READ"),
    "unmapped-before": (IB, "buffer-freed", "unmapped before"),
    "deregistered": (BOTH, "buffer-freed", "buffer deregistered while .* receive"),
    "shared": (IB, "buffer-freed", "an SRQ on loomib1"),
    "datagram-deregistered": (IB, "buffer-freed", "buffer deregistered while .* receive"),
    "forked": (IB, "buffer-freed", "buffer unmapped"),
    "outside": (IB, "bad-entry", r"outside its region .* 256 bytes at 0x\w+1, and the region 256"),
    "unknown-key": (IB, "bad-entry", "unknown key"),
    "dead-key": (IB, "bad-entry", "deregistered region"),
    "other-domain": (IB, "bad-entry", "another protection domain"),
    "read-only": (IB, "bad-entry", "may not write"),
    "never-polled": (BOTH, "queue-overflow", "than the send queue .* granted 16"),
    "too-many-receives": (IB, "queue-overflow", "than the receive queue"),
    "never-signalled": (BOTH, "never-signalled", "granted 16"),
    "small-send-cq": (IB, "cq-overrun", "than their CQ holds"),
    "overrun": (BOTH, "cq-overrun", "CQ has overrun"),
    "overrun-polled": (IB, "cq-overrun", "CQ has overrun"),
    "overrun-event": (IB, "cq-overrun", "CQ has overrun"),
    "cq-event": (IB, "unacknowledged", "the CQ will hang .* 1 of its 1 completion"),
    "async-event": (IB, "unacknowledged", "the QP will hang .* asynchronous"),
    "cm-event": (SIW, "unacknowledged", "rdma_destroy_id will hang"),
    "busy": (IB, "busy-destroy", "ibv_dealloc_pd failed.* the memory region"),
    "missing": (IB, "bad-modify", "RESET to INIT .* EINVAL; the mask lacks IBV_QP_PKEY_INDEX$"),
    "excess": (IB, "bad-modify", "; the mask must not have IBV_QP_QKEY$"),
    "wrong-value": (IB, "bad-modify", "; port_num is 0, and must be from 1 to 2$"),
    "skipped": (IB, "bad-modify", "RESET to RTS .* no such transition"),
    "read-without-right": (SIW, "not-portable", "without IBV_ACCESS_REMOTE_WRITE"),
    "scattered-read": (SIW, "not-portable", "several scatter entries"),
    "too-much-inline": (IB, "not-portable", "it may have 8$"),
    "too-many-entries": (IB, "not-portable", "it has 2, and may have 1$"),
    "before-rts": (IB, "not-portable", "before its QP is in RTS"),
}
EACH = [
    pytest.param(link, case, marks=pytest.mark.needs(link))
    for case, (links, *_) in CASES.items()
    for link in links
]


@pytest.mark.parametrize("link, case", EACH)
def test_the_fault_is_reported_at_its_line_and_its_twin_is_not(guest, link, case):
    _, kind, words = CASES[case]
    done, findings = sanitize(guest, ["misuses", link, case, "faulty"])
    assert done.status == FOUND and {one["kind"] for one in findings} == {kind}, done
    assert re.search(words, f"{findings[0]['title']} {findings[0]['detail']}"), done
    assert leads_to(findings[0], "misuses.cpp", case), done

    done, findings = sanitize(guest, ["misuses", link, case, "mended"])
    assert (done.status, done.stderr, findings) == (0, "", [])


@pytest.mark.needs("ib")
@pytest.mark.parametrize("case", ["read-without-right", "scattered-read"])
def test_what_only_iwarp_refuses_is_no_finding_on_infiniband(guest, case):
    assert sanitize(guest, ["misuses", "ib", case, "faulty"])[0].status == 0


@pytest.mark.needs("ib")
def test_a_thread_can_be_cancelled_in_a_post(guest):
    done, _ = sanitize(guest, ["misuses", "ib", "cancelled", "mended"])
    assert done.status == 0, done


@pytest.mark.needs("ib")
def test_leaks_are_reported_only_on_request(guest):
    assert sanitize(guest, ["misuses", "ib", "leaked", "faulty"])[0].status == 0
    assert sanitize(guest, ["misuses", "ib", "leaked", "mended"], "--leaks")[0].status == 0
    _, (finding,) = sanitize(guest, ["misuses", "ib", "leaked", "faulty"], "--leaks")
    assert finding["title"] == "protection domain never destroyed"
    assert leads_to(finding, "misuses.cpp", "leaked")


@pytest.mark.needs("ib")
def test_memory_does_not_grow_with_the_requests_completed(guest):
    done, _ = sanitize(guest, ["misuses", "ib", "stream", "mended"])
    assert done.status == 0 and int(done.stdout) < 3000  # a byte for each round
