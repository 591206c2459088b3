"""loom-fabric between scripted machines, on a ring of the switches A, B and C."""

import re
import struct
import time
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rdma_loom.cluster.fabric import Fabric, Subnet
from rdma_loom.host import LoomError
from support import fabric as trunk
from support.fabric import UD_SEND, packet
from support.topologies import OWN

PATHS = {"A": [1], "B": [1, 2], "C": [1, 3]}
A, B, C, IDLE = 11, 12, 13, 4  # their LIDs; a machine's is its number
ROUTES = {
    "A": {1: 1, 2: 2, 3: 3, IDLE: 4, A: 0, B: 2, C: 3},
    "B": {1: 3, 2: 1, 3: 2, B: 0},
    "C": {1: 2, 2: 3, 3: 1, C: 0},
}
END = b"end."
GROUP = 0xC001


class Ring:
    """Its first machine has been its subnet manager."""

    def __init__(self, stack):
        self.stack = stack
        self.fabric = Fabric(Subnet(str(OWN / "ring.topo"), program=trunk.CHECKED), 3, stack)
        self.one, self.two, self.three = (self.machine(number) for number in (1, 2, 3))
        for name, lid in zip(PATHS, (A, B, C)):
            self.one.set_port(PATHS[name], 0, lid)
            self.one.smp(PATHS[name], trunk.SWITCH_INFO, 0, struct.pack(">6xH", 63))
            self.route(name, {})
            for port in (1, 2, 3, 4)[: 3 + (name == "A")]:
                self.activate(PATHS[name], port)
        self.activate([1, 4], 1, IDLE)

    def machine(self, number):
        machine = trunk.connect(self.fabric, self.stack)
        assert machine.join(number) == 0
        return machine

    def activate(self, path, port, lid=0):
        for state in 3, 4:
            self.one.set_port(path, port, lid, state)

    def route(self, name, changes):
        exits = bytes((ROUTES[name] | changes).get(lid, 255) for lid in range(64))
        self.one.smp(PATHS[name], trunk.UNICAST, 0, exits)

    def fault(self, words):
        return self.fabric.ask("fault", words.split())

    def await_records(self, count):
        """At the first machine, while the second reads too."""
        deadline = time.monotonic() + trunk.SECONDS
        while len(self.one.records) < count:
            assert time.monotonic() < deadline, self.one.records
            self.two.read(0.01), self.one.read(0.01)

    def arrivals(self, count, **fields):
        """Which of so many numbered packets from the first machine reach the second."""
        self.one.send(*(packet(2, struct.pack(">I", n), **fields) for n in range(count)))
        self.one.send(struct.pack(">IIH6x", 0, 0, 2), kind=trunk.PROBE)
        self.await_records(1)
        self.one.next(trunk.ECHO)
        records, self.two.records = self.two.records, type(self.two.records)()
        return [int.from_bytes(body[-4:], "big") for kind, body in records if kind == trunk.PACKET]


@pytest.fixture
def ring():
    with ExitStack() as stack:
        ring = Ring(stack)
        yield ring
        ring.fabric.process.stdin.close()
        ring.fabric.process.wait(trunk.SECONDS)
        # The sanitizers also look for leaks at the end.
        assert ring.fabric.process.returncode == 0, ring.fabric.new_complaints()


def test_a_packet_takes_the_way_that_the_tables_give_and_no_other(ring):
    assert ring.arrivals(3) == [0, 1, 2]
    before = ring.one.counters(C, 3)["sent"]
    ring.route("A", {2: 3})
    assert ring.arrivals(5) == [0, 1, 2, 3, 4]
    assert ring.one.counters(C, 3)["sent"] - before == 5
    ring.route("A", {2: 255})
    assert ring.arrivals(4) == []
    assert ring.one.counters(A, 1)["relay"] == 4


@pytest.mark.parametrize(
    "spoil, dlid, cause",
    [
        (lambda ring: None, 50, "no-route .* with DLID 50; A has no route to that LID"),
        (lambda ring: None, IDLE, "lid .*, which has LID 4 and runs no program"),
        (lambda ring: ring.fault("down A:2"), 2, "cable .*; the cable at port 2 of A is down"),
        (
            lambda ring: ring.fault("loss 100% B:1"),
            2,
            "fault .* lost it on the cable at port 1 of node2",
        ),
        (lambda ring: ring.one.set_port([1], 2, enforce=4), 2, "pkey .* 0x8009, which port 2 of A"),
    ],
    ids=["no-route", "idle", "cable", "fault", "partition"],
)
def test_it_says_why_it_has_dropped_a_packet(ring, spoil, dlid, cause):
    assert ring.arrivals(1) == [0] and ring.fabric.ask("why") == ""
    spoil(ring)
    ring.one.send(packet(dlid, pkey=0x8009))
    ring.one.counters(A, 1)
    (line,) = ring.fabric.ask("why").splitlines()
    assert re.match(f"1: cause={cause}", line) and "at LID 1 sent a SEND to QP 0x63" in line


def test_a_route_that_went_with_a_dead_cable_is_blamed_on_the_cable(ring):
    ring.two.send(packet(1, slid=2, opcode=UD_SEND))
    ring.one.next()
    ring.fault("down node2")
    ring.route("A", {2: 255})
    ring.one.send(packet(2))
    ring.one.counters(A, 1)
    assert re.fullmatch(r"1: cause=cable .* port 1 of node2 .*is down\n", ring.fabric.ask("why"))


def test_it_keeps_only_the_last_drops(ring):
    for _ in range(5):
        ring.one.send(*[packet(50)] * 1000)
    ring.one.counters(A, 1)
    lines = ring.fabric.ask("why").splitlines()
    assert len(lines) == 4096 and lines[-1].startswith("5000: ")


def test_a_routing_loop_ends(ring):
    for name in PATHS:
        ring.route(name, {9: 2})
    ring.one.send(packet(9))
    assert sum(ring.one.counters(lid, 2)["discards"] for lid in (A, B, C)) == 1
    assert 50 < ring.one.counters(B, 2)["sent"] < 100


def test_a_multicast_reaches_each_member_once_even_around_a_loop(ring):
    for name, mask in ("A", 0b1110), ("B", 0b1110), ("C", 0b1100):
        ring.one.smp(PATHS[name], trunk.MULTICAST, 0, struct.pack(">HH", 0, mask))
    ring.one.send(packet(GROUP, b"all.", opcode=UD_SEND), *(packet(lid, END) for lid in (2, 3)))
    assert [payload[8:] for payload in ring.two.until(END)] == [b"all."]
    assert ring.three.until(END) == []


def test_a_switch_enforces_partitions_in_each_direction(ring):
    ring.one.smp(PATHS["A"], trunk.PKEYS, 1 << 16, struct.pack(">4H", 0xFFFF, 0x8001, 2, 0x8003))
    ring.one.smp(PATHS["B"], trunk.PKEYS, 1 << 16, struct.pack(">3H", 0xFFFF, 1, 0x8002))
    assert ring.arrivals(1, pkey=0x8009) == [0]
    ring.one.set_port(PATHS["A"], 1, enforce=0x8)
    ring.one.set_port(PATHS["B"], 1, enforce=0x4)
    keys = (0x8001, 2, 0x8002, 0x8009, 1, 0x8003)
    assert [pkey for pkey in keys if ring.arrivals(1, pkey=pkey)] == [0x8001, 2]
    assert ring.one.counters(A, 1)["kept_out"] == 2
    assert ring.one.counters(B, 1)["kept_in"] == 2


def test_a_service_level_that_maps_to_lane_15_is_dropped(ring):
    lanes = bytes.fromhex("01f3456701234567")
    assert ring.one.smp(PATHS["A"], trunk.LANES, 1 << 8 | 2, lanes)[:8] == lanes
    assert [sl for sl in range(4) if ring.arrivals(1, sl=sl)] == [0, 1, 3]
    assert ring.one.smp(PATHS["A"], trunk.LANES, 3 << 8 | 2)[:8] == bytes(8)


def test_an_idle_host_answers_management(ring):
    assert ring.one.smp([1, 4], trunk.NODE_INFO)[2:4] == b"\1\1"
    ring.one.send(packet(IDLE))
    first, second = (ring.one.counters(IDLE, 1)["received"] for _ in range(2))
    assert second == first + 1 > 2


def test_a_switch_tells_the_manager_of_a_dead_cable_again_and_again(ring):
    ring.one.smp(PATHS["B"], trunk.PORT_INFO, 0, struct.pack(">16xHH", B, 1))
    ring.fault("down B:2")
    for _ in range(2):
        assert struct.unpack_from(">3xB64xHH", ring.one.next(), 28) == (5, 128, B)


@pytest.mark.parametrize("verb, counter", [("loss", "symbol"), ("corrupt", "errors")])
def test_a_seed_chooses_the_same_packets_whatever_else_passes(ring, verb, counter):
    ring.fault(f"{verb} 10% A:2 --seed 5")
    first = ring.arrivals(1000)
    assert 850 < len(first) < 950 and first == sorted(first)
    assert ring.fault("list") == f"{verb} 10% A:2 --seed 5\n"
    ring.fault("clear")
    assert ring.one.counters(B, 3)[counter] == 1000 - len(first)

    ring.fault(f"{verb} 10% A:2 --seed 5")
    ring.arrivals(7, opcode=UD_SEND)
    assert ring.arrivals(1000) == first
    ring.fault(f"{verb} 10% A:2 --seed 6")
    assert ring.arrivals(1000) != first


def test_a_guest_hears_of_what_its_own_cable_has_lost(ring):
    for verb, kind in ("loss", trunk.LOST), ("corrupt", trunk.SPOILED):
        ring.fault("clear")
        ring.fault(f"{verb} 100% node2")
        ring.one.send(packet(2))
        assert ring.two.next(kind) == b""


def test_the_nth_packet_of_a_kind_is_dropped_once_however_many_cables_it_crosses(ring):
    ring.fault("drop 3 send")
    assert ring.arrivals(4, opcode=UD_SEND) == [0, 1, 2, 3]
    assert ring.arrivals(8) == [0, 1, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("fault", ["delay 200ms A:2", "rate 50kbit A:2"])
def test_a_slow_cable_keeps_its_order_and_holds_up_no_other(ring, fault):
    ring.fault(fault)
    begun = time.monotonic()
    payloads = [bytes([n]) * 400 for n in range(3)]
    ring.one.send(*(packet(2, payload) for payload in payloads), packet(2, END))
    assert ring.two.until(END) == payloads
    assert time.monotonic() - begun >= 0.2

    ring.fault("delay 60s A:2")
    ring.one.send(packet(2, b"late"), packet(3, END))
    assert ring.three.until(END) == []
    ring.fault("clear")
    ring.one.send(packet(2, END))
    assert ring.two.until(END) == [b"late"]


def test_a_cable_that_comes_back_needs_its_manager(ring):
    ring.fault("down node2")
    assert ring.two.next(trunk.WIRING)[202:204] == b"\0\0"
    ring.fault("up B:1")
    assert ring.two.next(trunk.WIRING)[202:204] == b"\2\4"
    assert ring.arrivals(1) == []
    ring.activate(PATHS["B"], 1)
    assert ring.arrivals(1) == [0]
    assert ring.one.counters(B, 1)["downed"] == 1


@pytest.mark.parametrize(
    "words, message",
    [
        ("loss 2", "'2' is not a share"),
        ("loss 101%", "is not a share"),
        ("loss nan%", "is not a share"),
        ("delay 5", "is not a time"),
        ("rate 0mbit", "is not a rate"),
        ("drop 0 send", "is not a packet's number"),
        ("drop 1 letter", "'letter' is not one of any, smp"),
        ("drop 1", "drop needs a kind"),
        ("down A:2 D", "nothing in the subnet is called 'D'"),
        ("down B:4", "'B:4' has no cable"),
        ("melt", "'melt' is not down, up"),
    ],
)
def test_a_bad_fault_changes_nothing(ring, words, message):
    with pytest.raises(LoomError, match=message):
        ring.fault(words)
    assert ring.fault("list") == "" and ring.arrivals(1) == [0]


def flood(sender, dlid, obeys_pauses, most):
    """Returns how many frames of 15 packets it has sent."""
    for count in range(most):
        while sender.sent - sender.credited >= trunk.WINDOW:
            assert sender.read()
        sender.read(0)
        if obeys_pauses and dlid in sender.paused:
            return count
        sender.send(*[packet(dlid, struct.pack(">I", count) * 1024)] * 15)
    return most


def test_a_slow_guest_loses_nothing_and_holds_up_only_what_is_for_it(ring):
    frames = flood(ring.one, 2, True, 1000)
    assert frames < 60 and ring.one.paused == {2}
    ring.one.send(packet(3, END), packet(2, END))
    assert ring.three.until(END) == []
    numbers = [int.from_bytes(payload[:4], "big") for payload in ring.two.until(END)]
    assert numbers == [n for n in range(frames) for _ in range(15)]
    while ring.one.paused:
        assert ring.one.read()


def test_what_piles_up_for_a_dead_guest_is_bounded_and_then_dropped(ring):
    flood(ring.one, 2, False, 500)
    ring.one.send(struct.pack(">IIH6x", 5, 6, 2), kind=trunk.PROBE)
    assert ring.one.counters(B, 1)["discards"] > 500 * 15 - (18 << 20) // 4096
    assert ring.one.next(trunk.ECHO)[:8] == struct.pack(">II", 5, 6)
    assert ring.one.counters(B, 1)["discards"] > 500 * 15 - (2 << 20) // 4096
    assert not ring.one.paused


def test_an_echo_waits_for_the_far_guest_and_comes_behind_its_answer(ring):
    ring.one.send(packet(2))
    ring.one.send(struct.pack(">IIH6x", 5, 6, 2), kind=trunk.PROBE)
    ring.one.counters(A, 1)
    assert not ring.one.records
    ring.two.send(packet(1, b"\x1f\0\0\0", 2, trunk.RC_ACK))
    ring.two.next()
    ring.await_records(2)
    assert [kind for kind, _ in ring.one.records] == [trunk.PACKET, trunk.ECHO]


def test_a_node_has_one_machine_at_a_time(ring):
    assert [trunk.connect(ring.fabric, ring.stack).join(number) for number in (2, 4)] == [2, 1]
    assert ring.arrivals(1) == [0]
    ring.two.link.close()
    ring.one.counters(A, 1)  # by its answer the fabric has seen that
    assert ring.one.counters(B, 1)["downed"] == 1
    ring.two = ring.machine(2)
    ring.activate(PATHS["B"], 1)
    assert ring.arrivals(1) == [0]


def test_it_listens_only_on_a_socket_of_its_owners(ring):
    process = Path(f"/proc/{ring.fabric.process.pid}")
    held = re.findall(
        r"socket:\[(\d+)", " ".join(str(fd.readlink()) for fd in process.glob("fd/*"))
    )
    lines = [line.split() for line in (process / "net/unix").read_text().splitlines()]
    paths = {words[7] for words in lines if words[6] in held}
    assert set(held) <= {words[6] for words in lines}
    assert [Path(path).stat().st_mode & 0o077 for path in paths] == [0]


def test_the_map_shows_dead_cables_and_traffic(ring):
    ring.arrivals(1000)
    ring.fault("down B:2")
    cables = ElementTree.fromstring(ring.fabric.ask("map")).findall("{*}path[{*}title]")
    shown = {path[0].text.partition(" ")[0]: path for path in cables}
    assert len(cables) == 7
    assert [name for name, path in shown.items() if path.get("class") == "dead"] == ["B:2"]
    assert int(shown["A:2"][0].text.split()[2]) > 28000
    assert float(shown["A:2"].get("stroke-width")) > 1.5 * float(shown["A:4"].get("stroke-width"))


def test_a_description_stays_text_in_the_map(tmp_path):
    about = b"</text><script>&\x1b\xff\xd0\xb6"
    (tmp_path / "file").write_bytes(b'Switch 1 "s" # "%s"\n[1] "h"[1]\nHca 1 "h"\n' % about)
    with ExitStack() as stack:
        picture = Fabric(Subnet(str(tmp_path / "file"), program=trunk.CHECKED), 1, stack).ask("map")
    texts = [text.text for text in ElementTree.fromstring(picture).findall(".//{*}text")]
    assert r"</text><script>&\x1b\xff" + "ж" in texts
