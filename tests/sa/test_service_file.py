"""The service file, as `loom-sa check` reads it. That needs no device, and so no guest."""

import json
import subprocess

import pytest
from rdma_loom.build.userspace import PROGRAMS

FILE = """\
version = 1

[[service]]
name = "storage"
address = "192.0.2.7"
port = 4420
lease = 60
key = "00112233445566778899aabbccddeeff"
data8 = [1, 0xab]

[[service]]
name = "caché"
address = "2001:db8::ab"
id = "0xfedcba9876543210"
pkey = 0x80ab
data64 = [1, "0xffffffffffffffff"]
"""
NO_DATA = {"data8": [0] * 16, "data16": [0] * 8, "data32": [0] * 4, "data64": [f"{0:#018x}"] * 2}
RECORDS = [
    NO_DATA | {"name": "storage", "address": "192.0.2.7", "port": 4420, "id": "0x0000000001061144",
               "pkey": 0xFFFF, "lease": 60, "data8": [1, 0xAB] + [0] * 14},
    NO_DATA | {"name": "caché", "address": "2001:db8::ab", "port": 0x3210,
               "id": "0xfedcba9876543210", "pkey": 0x80AB, "lease": None,
               "data64": ["0x0000000000000001", "0xffffffffffffffff"]},
]


@pytest.fixture
def check(tmp_path):
    def run(content, *options):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "services.toml").write_bytes(data)
        command = [PROGRAMS / "loom-sa", "check", "services.toml", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run


def changed(old, new):
    assert old in FILE
    return FILE.replace(old, new)


SPELLINGS = {
    "plain": FILE,
    "crlf": changed("\n", "\r\n"),
    "byte-order-mark": "\ufeff" + FILE,
    "blank-lines": changed("\n", "  \n\n\t\n"),
    "no-final-newline": FILE.rstrip(),
    "no-version": changed("version = 1", "# services"),
    "quoted-version": changed("version = 1", 'version = "1"'),
    "upper-case-digits": changed("ab", "AB").replace("eff", "EFF"),
    "upper-case-prefix": changed('"0xfedcba', '"0XFEDCBA'),
    "mapped-ipv4": changed("192.0.2.7", "::ffff:192.0.2.7"),
    "ipv4-as-gid": changed("192.0.2.7", "0000:0000:0000:0000:0000:ffff:c000:0207"),
    "long-ipv6": changed("2001:db8::ab", "2001:0DB8:0000:0000:0000:0000:0000:00AB"),
    "id-for-port": changed("port = 4420", "id = 0x0106_1144"),
    "quoted-port": changed("4420", '"4420"\nport_space = "tcp"'),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_reads_the_same(check, text):
    assert json.loads(check(text, "--json").stdout) == RECORDS


SAME_AS_FIRST = '[[service]]\nname = "b"\naddress = "::ffff:c000:207"\nid = 0x1061144\n'
MISTAKES = {
    "syntax": (changed('"storage"', '"storage'), 4, "string"),
    "newer": (changed("version = 1", "version = 2\nzones = []"), 1, "only version = 1"),
    "unknown-table": (changed("[[service]]", "[[services]]"), 3, "services: unknown"),
    "one-bracket": ('[service]\nname = "a"\n', 1, "double brackets"),
    "unknown-field": (changed("lease", "leese"), 7, "leese: no such field"),
    "repeated-field": (changed("lease = 60", "port = 1"), 7, "port"),
    "address": (changed("192.0.2.7", "192.0.2.300"), 5, "'192.0.2.300' is not an IPv4"),
    "large-port": (changed("4420", "65536"), 6, "from 1 to 65535"),
    "zero-port": (changed("4420", "0"), 6, "from 1 to 65535"),
    "negative": (changed("60", "-1"), 7, "lease: '-1' is not a number"),
    "fraction": (changed("60", "1.5"), 7, "whole number"),
    "list": (changed("60", "[1, 2]"), 7, "one value"),
    "short-key": (changed("eeff", "ee"), 8, "32 hexadecimal digits"),
    "large-datum": (changed("0xab]", "256]"), 9, "from 0 to 255"),
    "many-data": (changed("[1, \"0xf", "[1, 2, \"0xf"), 16, "room for 2 values"),
    "long-name": (changed("storage", "s" * 64), 4, "1 to 63 bytes"),
    "hexadecimal-name": (changed('"storage"', "0x10"), 4, "name: put it in quotes"),
    "hexadecimal-name-of-the-same-length": (changed('"storage"', "0xf4240"), 4, "in quotes"),
    "octal-name": (changed('"storage"', "0o17"), 4, "in quotes"),
    "signed-name": (changed('"storage"', "+5"), 4, "in quotes"),
    "grouped-name": (changed('"storage"', "[1_000]"), 4, "in quotes"),
    "fractional-name": (changed('"storage"', "1.10"), 4, "in quotes"),
    "date-as-name": (changed('"storage"', "2026-01-02"), 4, "in quotes"),
    "unquoted-address": (changed('"192.0.2.7"', "0xc0000207"), 5, "address: put it in quotes"),
    "no-address": (changed('address = "2001:db8::ab"', ""), 11, "needs an address"),
    "no-port": (changed("port = 4420", ""), 3, "needs a port or an id"),
    "port-and-id": (changed("lease = 60", "id = 1"), 3, "not both"),
    "twice": (FILE + SAME_AS_FIRST, 17, "at line 3 has the same"),
    "utf-16": (FILE.encode("utf-16"), 1, "UTF-8"),
}


@pytest.mark.parametrize("text, line, words", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_with_its_line(check, text, line, words):
    result = check(text)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"loom-sa: services.toml:{line}: ")
    assert words in result.stderr


def test_the_longest_name_is_accepted(check):
    assert json.loads(check(changed("storage", "s" * 63), "--json").stdout)[0]["name"] == "s" * 63


@pytest.mark.parametrize("written, name", [("16", "16"), ("16 # é", "16"), ('"0x10"', "0x10")])
def test_a_name_of_digits_is_kept_as_it_is_written(check, written, name):
    assert json.loads(check(changed('"storage"', written), "--json").stdout)[0]["name"] == name


def test_a_file_holds_as_many_records_as_an_sa(check):
    services = [f'[[service]]\nname = "a"\naddress = "::1"\nid = {n}\n' for n in range(65_537)]
    assert check("".join(services[:-1])).stdout.count("forever") == 65_536
    result = check("".join(services))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"loom-sa: services.toml:{4 * 65_536 + 1}: ")
    assert "at most 65536" in result.stderr


@pytest.mark.parametrize("name, columns", [("хранилище", 9), ("存储服务", 8), ("cafe\u0301s", 5)])
def test_a_name_in_any_script_is_printed_as_text(check, monkeypatch, name, columns):
    monkeypatch.setenv("LC_ALL", "C")
    text = changed("storage", name)
    heading, first, second = check(text).stdout.splitlines()
    assert first.startswith(f"{name}  192.0.2.7 ")
    assert heading.index("ADDRESS") == second.index("2001:") == columns + 2
    assert f'"name":"{name}"' in check(text, "--json").stdout
    assert f"{name}: no such field" in check(changed("lease", f'"{name}"')).stderr


@pytest.mark.parametrize("code", [0x7F, 0x9B, 0x61C, 0x200F, 0x2028, 0x202E, 0x2067], ids=hex)
def test_what_would_steer_a_terminal_is_escaped(check, code):
    text = changed("storage", f"я\\u{code:04x}я")
    escaped = "".join(f"\\x{byte:02x}" for byte in chr(code).encode())
    assert f"\nя{escaped}я " in check(text).stdout
    printed = check(text, "--json").stdout
    assert chr(code) not in printed and json.loads(printed)[0]["name"] == f"я{chr(code)}я"


def test_bytes_that_are_not_utf_8_are_escaped():
    command = [PROGRAMS / "loom-sa", "check", b"/\xd1\x8f\xff\xc0\x9b\xd1"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.stderr.startswith(r"loom-sa: /я\xff\xc0\x9b\xd1: ")


def test_control_characters_stay_text(check):
    text = changed("storage", r"a\u001b[2J\nb")
    assert r"a\x1b[2J\x0ab " in check(text).stdout
    assert json.loads(check(text, "--json").stdout)[0]["name"] == "a\x1b[2J\nb"
    assert "\x1b" not in check(changed("lease", r'"\u001b[2J"')).stderr
