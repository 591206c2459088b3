"""Wireshark's reading of our traffic."""

import signal
import subprocess

import pytest
from support import iwarp
from rdma_loom.build import userspace

OPCODES = set(range(8))


def tshark(capture, *options):
    # The ports are chosen by the kernel, and may be those of some other protocol.
    command = ["tshark", "-n", "-r", capture, "-o", "tcp.try_heuristic_first:TRUE", *options]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def values(capture, *fields):
    """For each field, all its values in the capture."""
    rows = tshark(capture, "-T", "fields", *(f"-e{field}" for field in fields)).splitlines()
    columns = zip(*(row.split("\t") for row in rows))
    return [[value for cell in column if cell for value in cell.split(",")] for column in columns]


@pytest.mark.needs("siw")
@pytest.mark.parametrize("version", [1, 2])
def test_every_opcode_decodes_with_a_good_crc(guest, version):
    capture = guest.scratch / f"opcodes-{version}.pcap"
    address = guest.env["LOOM_SIW_ADDR"]
    options = ["-i", "lo", "-Z", "root", "-B", "16384", "-nlU", "--immediate-mode", "--print"]
    tcpdump = guest.start(["tcpdump", *options, "-w", capture, "tcp", "and", "host", address])
    tcpdump.wait_for_output("listening on")
    with iwarp.settings(guest, crc=1, mpa_version=version):
        guest.run([userspace.TEST_PROGRAMS / "every-opcode", address])
    tcpdump.wait_for_output(r"Flags \[F")
    assert "\n0 packets dropped by kernel" in tcpdump.stop(signal.SIGINT).output

    revisions, lengths, opcodes, codes, malformed = values(
        capture,
        "iwarp_mpa.rev",
        "iwarp_mpa.ulpdulength",
        "iwarp_rdma.opcode",
        "iwarp_rdma.term_errcode_rdma",
        "_ws.malformed",
    )
    assert revisions == [str(version)] * 2
    assert {int(opcode, 0) for opcode in opcodes} == OPCODES
    assert len(opcodes) == len(lengths)
    assert sum(map(int, lengths)) > 200_000
    assert [int(code, 0) for code in codes] == [1], "a base or bounds violation"
    assert not malformed

    details = tshark(capture, "-O", "iwarp_mpa")
    assert details.count("(Good CRC32)") == len(lengths)
    assert "Bad CRC" not in details
