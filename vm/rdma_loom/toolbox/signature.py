"""The OpenPGP signature on an archive's InRelease file (RFC 4880).

The host need not have gpgv, and the toolbox's own cannot be trusted until this check has passed.
So this reads the one kind that Debian makes: version 4, RSA, over canonical text.
"""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..host import VM

KEYS = VM / "debian-keys.asc"
SIGNATURE, PUBLIC_KEY, PUBLIC_SUBKEY = 2, 6, 14
RSA, OF_TEXT = 1, 1
# By OpenPGP's number for a hash: its name, and the DER prefix that PKCS #1 puts before its value.
HASHES = {
    8: ("sha256", bytes.fromhex("3031300d060960864801650304020105000420")),
    10: ("sha512", bytes.fromhex("3051300d060960864801650304020305000440")),
}
CLEARTEXT = re.compile(
    rb"-----BEGIN PGP SIGNED MESSAGE-----\n(?:.+\n)*\n((?s:.*?))\n(-----BEGIN PGP SIGNATURE(?s:.*))"
)


class Key(NamedTuple):
    modulus: int
    exponent: int


def _number(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _counted(data: bytes, unit: int = 8) -> tuple[bytes, bytes]:
    """A field that follows its length, which is in bytes or with `unit` 1 in bits; and the rest."""
    end = 2 + (_number(data[:2]) * unit + 7) // 8
    return data[2:end], data[end:]


def _packets(armoured: bytes) -> Iterator[tuple[int, bytes]]:
    encoded = armoured.partition(b"\n\n")[2]
    data = base64.b64decode(re.split(rb"\n[=-]", encoded)[0])
    while data:
        if not data[0] & 0x40:
            tag, start = data[0] >> 2 & 15, 1 + (1 << (data[0] & 3))
            length = _number(data[1:start])
        elif data[1] < 192:
            tag, start, length = data[0] & 63, 2, data[1]
        elif data[1] < 224:
            tag, start, length = data[0] & 63, 3, _number(data[1:3]) - (192 << 8) + 192
        else:
            tag, start, length = data[0] & 63, 6, _number(data[2:6])
        yield tag, data[start : start + length]
        data = data[start + length :]


def read_keys(path: Path) -> list[Key]:
    keys = []
    for tag, body in _packets(path.read_bytes()):
        if tag in (PUBLIC_KEY, PUBLIC_SUBKEY) and (body[0], body[5]) == (4, RSA):
            modulus, rest = _counted(body[6:], 1)
            keys.append(Key(_number(modulus), _number(_counted(rest, 1)[0])))
    return keys


def _signs(packet: bytes, text: bytes, key: Key) -> bool:
    if tuple(packet[:3]) != (4, OF_TEXT, RSA) or packet[3] not in HASHES:
        return False
    after_hashed = _counted(packet[4:])[1]
    hashed = packet[: len(packet) - len(after_hashed)]
    value = _number(_counted(_counted(after_hashed)[1][2:], 1)[0])
    name, prefix = HASHES[packet[3]]
    trailer = b"\x04\xff" + len(hashed).to_bytes(4, "big")
    wanted = b"\0" + prefix + hashlib.new(name, text + hashed + trailer).digest()
    # The whole padded block is built and compared, so nothing in it needs to be parsed.
    block = b"\0\1" + wanted.rjust((key.modulus.bit_length() + 7) // 8 - 2, b"\xff")
    return pow(value, key.exponent, key.modulus) == _number(block)


def signed_text(document: bytes, keys: Sequence[Key]) -> str | None:
    """The part of a clear-signed document that one of `keys` vouches for."""
    parts = CLEARTEXT.match(document)
    if not parts:
        return None
    lines = [line.removeprefix(b"- ").rstrip(b" \t") for line in parts[1].split(b"\n")]
    text = b"\r\n".join(lines)
    try:
        packets = [body for tag, body in _packets(parts[2]) if tag == SIGNATURE]
        if any(_signs(packet, text, key) for packet in packets[:16] for key in keys):
            return b"\n".join(lines).decode()
    except (ValueError, IndexError):  # the signature is malformed
        pass
    return None
