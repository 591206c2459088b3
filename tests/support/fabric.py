"""loom-fabric under the sanitizers, and machines that speak on its trunks by script."""

import itertools
import select
import socket
import struct
from collections import deque

from rdma_loom.build import userspace

CHECKED = userspace.TEST_PROGRAMS / "loom-fabric-checked"
PACKET, STATUS, PROBE, WIRING, ECHO, PAUSE, LOST, SPOILED = range(1, 9)
HEADER = struct.Struct(">BBHIII")
WINDOW, LEAST_COST = 1 << 20, 8192
GET, SET = 1, 2
NODE_INFO, SWITCH_INFO, PORT_INFO, PKEYS, LANES = 0x11, 0x12, 0x15, 0x16, 0x17
UNICAST, MULTICAST = 0x19, 0x1B
RC_SEND, RC_ACK, UD_SEND = 0x04, 0x11, 0x64
SECONDS = 60


def ethernet(kind, payload):
    return struct.pack(">I12xH", 14 + len(payload), kind) + payload


def packet(dlid, payload=b"", slid=1, opcode=RC_SEND, qpn=99, pkey=0xFFFF, sl=0, qkey=0):
    datagram = struct.pack(">II", qkey, min(qpn, 1)) if opcode == UD_SEND else b""
    rest = struct.pack(">BxHII", opcode, pkey, qpn, 0) + datagram + payload
    return (
        struct.pack(">BBHHH", 0 if qpn else 0xF0, sl << 4 | 2, dlid, 3 + len(rest) // 4, slid)
        + rest
    )


def directed(method, path, attribute, modifier, data):
    head = struct.pack(">4BHBB8xH2xI", 1, 0x81, 1, method, 0, 1, len(path), attribute, modifier)
    route = bytes([0, *path]).ljust(128, b"\0")
    mad = head + bytes(8) + b"\xff" * 4 + bytes(28) + data.ljust(64, b"\0") + route
    return packet(0xFFFF, mad, 0xFFFF, UD_SEND, qpn=0)


def status(number):
    return struct.pack(">IHH", 1, number - 1, 64000) + struct.pack(">I4B", 1, 1, 0xFF, 0xFF, 0) * 4


class Machine:
    """It credits what it reads, and reads only when it is asked for something."""

    def __init__(self, link):
        self.link, self.unread, self.records = link, b"", deque()
        self.sent = self.credited = self.done = 0
        self.paused = set()

    def frame(self, records):
        body = b"".join(struct.pack(">BBH", kind, 0, len(data)) + data for kind, data in records)
        self.sent += max(HEADER.size + len(body), LEAST_COST) if body else 0
        return ethernet(0x88B5, HEADER.pack(1, 0, 0, 7, self.sent, self.done) + body)

    def send(self, *bodies, kind=PACKET):
        self.link.sendall(self.frame([(kind, body) for body in bodies]))

    def join(self, number):
        """Returns the refusal, which is 0 for a welcome."""
        self.send(status(number), kind=STATUS)
        return self.next(WIRING)[4]

    def read(self, seconds=SECONDS):
        if not select.select([self.link], [], [], seconds)[0]:
            return False
        more = self.link.recv(1 << 20)
        assert more, "the fabric has ended"
        self.unread += more
        while len(self.unread) >= (end := 4 + int.from_bytes(self.unread[:4], "big")) > 4:
            frame, self.unread = self.unread[18:end], self.unread[end:]
            *_, self.done, self.credited = HEADER.unpack_from(frame)
            at = HEADER.size
            while at < len(frame):
                kind, _, length = struct.unpack_from(">BBH", frame, at)
                at += 4 + length
                self._take(kind, frame[at - length : at])
        self.send()
        return True

    def _take(self, kind, body):
        if kind == PAUSE:
            (self.paused.add if body[3] else self.paused.discard)(int.from_bytes(body[:2], "big"))
        else:
            self.records.append((kind, body))

    def next(self, wanted=PACKET):
        """Records of other kinds that came before it are passed over."""
        while True:
            while not self.records:
                assert self.read(), f"no record of kind {wanted} came"
            kind, body = self.records.popleft()
            if kind == wanted:
                return body

    def smp(self, path, attribute, modifier=0, data=None):
        self.send(directed(GET if data is None else SET, path, attribute, modifier, data or b""))
        mad = self.next()[28:]
        assert mad[3:6] == b"\x81\x80\0", f"the status is {mad[4:6].hex()}"
        return mad[64:128]

    def set_port(self, path, number, lid=0, state=0, enforce=0):
        info = struct.pack(">16xH14xB10xB", lid, state, enforce)
        self.smp(path, PORT_INFO, number, info)

    def counters(self, lid, port):
        mad = struct.pack(">4B12xH46xxB", 1, 4, 1, GET, 0x12, port).ljust(256, b"\0")
        self.send(packet(lid, mad, opcode=UD_SEND, qpn=1, qkey=0x80010000))
        names = "symbol downed errors relay discards kept_in kept_out sent received".split()
        return dict(zip(names, struct.unpack_from(">4xHxBH2xHHBB14xII", self.next(), 28 + 64)))

    def until(self, marker):
        """The payloads that arrive before `marker`."""
        return list(itertools.takewhile(marker.__ne__, (self.next()[20:] for _ in range(1 << 20))))


def connect(fabric, stack):
    link = stack.enter_context(fabric.connect())
    link.settimeout(SECONDS)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WINDOW)
    return Machine(link)
