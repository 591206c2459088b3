"""What a capture holds of InfiniBand, on one node."""

import zlib

import pytest
from rdma_loom.toolbox import tools

TRAFFIC = """
smpquery -D nodeinfo 0,1
ping -c 1 -W 60 -I $LOOM_IB_NETDEV $LOOM_IB_ADDR2
rping -s -a $LOOM_IB_ADDR2 -S 5000 -C 2 &
loom-wait 7174
rping -c -I $LOOM_IB_ADDR -a $LOOM_IB_ADDR2 -S 5000 -C 2 -V || true
saquery -N -C $LOOM_IB_DEV2
"""


def crc16(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0xD008 if value & 1 else 0)
    return (value ^ 0xFFFF).to_bytes(2, "little")


def crcs_of(packet):
    masked, is_global = bytearray(packet), packet[1] & 3 == 3
    masked[0] |= 0xF0
    masked[52 if is_global else 12] = 0xFF
    if is_global:
        masked[:12], masked[15] = b"\xff" * 8 + b"\x6f\xff\xff\xff", 0xFF
    invariant = zlib.crc32(masked).to_bytes(4, "little")
    return invariant + crc16(packet + invariant)


def packets_in(pcapng):
    at = 0
    while at < len(pcapng):
        kind, size, interface, _, _, length = memoryview(pcapng)[at : at + 24].cast("I")
        if kind == 6 and interface:
            yield pcapng[at + 28 + 16 : at + 28 + length]
        at += size


def test_the_reference_crcs_are_those_of_the_specifications_example():
    headers = "7012375c000e17d2 0a2024870087b1b3000dec2a 01710a1c015d400238f27a050000000e"
    assert (
        crcs_of(bytes.fromhex(headers + "bb884d85fd5cfba4728bc0690ed40000")).hex() == "9625b75a45fa"
    )


@pytest.mark.cluster(link="ib", pcap=True)
def test_tshark_decodes_it_and_the_crcs_are_right(cluster, tmp_path):
    (node,) = cluster
    node.end_capture()
    node.start_capture((file := tmp_path / "capture").open("wb"))
    node.run(TRAFFIC, 240)
    node.end_capture()

    words = ["-T", "fields", "-e", "_ws.col.info", "-e", "_ws.malformed", "-Y", "infiniband"]
    shown = tools.run(["tshark", "-r", file, *words])
    for text in "SubnGet(NodeInfo)", "SubnAdmGetTable", "ConnectRequest", "RC RDMA Read", "Echo":
        assert text in shown
    assert "malformed" not in shown.lower()
    packets = list(packets_in(file.read_bytes()))
    assert {packet[1] & 3 for packet in packets} == {2, 3}
    assert all(packet[-6:] == crcs_of(packet[:-6]) for packet in packets)
