"""What loom-fabric makes of topologies, as people save them and as they get them wrong."""

import pytest
from support.fabric import CHECKED
from support.launcher import finish
from support.topologies import FILES, OWN

PAIR = 'Switch 2 "s"\n[1] "h"[1]\n\nHca 1 "h"\n'
LISTED = "CA 2 1 0x11 4x QDR - SW 1 1 0x20 ( 'h' - 's' )\n"
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": lambda text: text.rstrip("\n"),
    "indented": lambda text: text.replace("\n", " \n    "),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "prompt": lambda text: f"[root@head ~]# ibnetdiscover\n{text}[root@head ~]# ",
    "warnings": lambda text: text.replace("\n", "\nibwarn: [812] mad_rpc: _do_madrpc failed\n"),
}


def check(topology, *options):
    return finish([CHECKED, "check", "--topology", topology, *options])


def refusal(topology, *options):
    done = check(topology, *options)
    assert done.returncode == 2 and not done.stdout, done
    return done.stderr


@pytest.mark.parametrize(
    "topology, counts",
    [
        ("star", (1, 2, 4)),
        ("fat-tree:4", (20, 16, 48)),
        ("fat-tree:36", (1620, 11664, 34992)),
        (OWN / "ring.topo", (3, 4, 7)),
        (OWN / "rates.topo", (1, 8, 8)),
        (OWN / "pair.ports", (1, 2, 2)),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_it_has_its_switches_adapters_and_cables(topology, counts):
    assert check(topology).stdout.startswith("switches: %d, adapters: %d, cables: %d\n" % counts)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_file_reads_the_same_however_it_was_saved(file, tmp_path):
    clean = check(file, "--nodes=2").stdout
    assert clean
    for how, save in SAVED.items():
        (tmp_path / "saved").write_bytes(save(file.read_text()).encode())
        assert check(tmp_path / "saved", "--nodes=2").stdout == clean, how


@pytest.mark.parametrize(
    "text, message",
    [
        (PAIR + '[1] "s"[2]\n', ":5: port 1 of 'h' is cabled to port 1 of 's' already"),
        (PAIR + '[2] "s"[2]\n', ":5: there is no port 2 of 'h'"),
        (PAIR + '[1] "t"[1]\n', ":5: no node is called 't'"),
        (PAIR + '[1] "s"[1] w=3\n', ":5: a link has 1, 2, 4, 8 or 12 lanes"),
        (PAIR + '[1] "s"[1] # "s" lid 1 4xXDR\n', ":5: 'XDR' is not one of the speeds"),
        (PAIR + '[1] "s', ":5: expected '\"' at the end"),
        (PAIR + '[l] "s"[1]\n', ":5: expected a port number in brackets"),
        (PAIR + 'Hca 1 "h"\n', ":5: two nodes are called 'h'"),
        (PAIR + 'Swich 1 "t"\n', ":5: 'Swich' is not Switch"),
        (PAIR + 'Switch 255 "t"\n', ":5: a node has the ports 1 to 254"),
        (PAIR + 'Switch 1 "t"\n[1] "t"[1]\n', ":6: port 1 of 't' is cabled to itself"),
        (PAIR + 'caguid=0x5\nCa 1 "a"\ncaguid=0x5\nCa 1 "b"\n', ":8: two nodes have the GUID"),
        (
            PAIR + '[1](7) "s"[1]\nCa 1 "a"\n[1](7) "s"[2]\n',
            ":7: 0x0000000000000007 is the GUID of",
        ),
        (
            PAIR + 'Ca 1 "\x1b[2J"\n[1] "\x1b[2J"[1]\n',
            ":6: port 1 of '\\x1b[2J' is cabled to itself",
        ),
        ('[1] "s"[1]\n' + PAIR, ":1: this port comes before any node"),
        (LISTED + LISTED.replace("0x11", "0x31"), ":2: port 1 of 0x0000000000000020 is cabled to"),
        (LISTED + LISTED[:-8], ":2: the line ends before"),
        ("hello\n", ": it has no cable"),
        (PAIR.encode("utf-16").decode("latin-1"), ": it is not text in UTF-8"),
        (
            "".join(f'Hca 1 "{n}"\n' for n in range(49152)),
            ":49152: a subnet has at most 49151 nodes",
        ),
        ("".join(f'Switch 1 "{n}"\n' for n in range(4097)), ":4097: a subnet has at most 4096 sw"),
        ("".join(f'Switch 254 "{n}"\n' for n in range(2065)), ":2065: a subnet has at most 524288"),
    ],
    ids=lambda value: value.partition(": ")[2][:30] if value.startswith(":") else "",
)
def test_a_bad_file_is_refused_with_its_line(text, message, tmp_path):
    (tmp_path / "bad").write_bytes(text.encode("latin-1"))
    assert f"{tmp_path}/bad{message}" in refusal(tmp_path / "bad")


def test_a_file_without_end_and_trees_that_cannot_be_are_refused():
    assert "at most 64 MiB" in refusal("/dev/zero")
    for size in "", "3", "58", "4x":
        assert "an even number from 2 to 56" in refusal(f"fat-tree:{size}")


def test_guests_take_the_adapters_that_are_named_and_then_the_first():
    places = ["--place=node2=host1", "--place=node2=0x064c4f4d80000f01"]
    lines = check("fat-tree:4", "--nodes=3", *places).stdout.splitlines()[1:]
    seats = ["node1 (host2)", "node2 (host1)", "node2 (host16)", "node3 (host3)"]
    assert [line.partition(" ")[2] for line in lines] == seats
    assert "node1 (right's HCA-1)" in check(OWN / "pair.ports", "--place=node1=right's").stdout


@pytest.mark.parametrize(
    "options, message",
    [
        (["--place=node1=worker"], "'worker' fits 8 nodes. Give a GUID"),
        (["--place=node1=nobody"], "nothing in the subnet is called 'nobody'"),
        (["--place=node1=top"], "is not an adapter"),
        (["--place=node2=worker"], "with K from 1 to 1"),
        (["--place=node1=0x2c90300bb0000"] * 2, "is taken"),
        (["--nodes=9"], "no cabled adapter left for node9"),
    ],
)
def test_a_place_that_cannot_be_is_refused(options, message):
    assert message in refusal(OWN / "rates.topo", *options)
