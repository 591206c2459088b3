"""The commands of loom-sa, and the example program, on RoCE."""

import json

import pytest

pytestmark = pytest.mark.needs("sa")
NO_MATCH = 3
KEY = "00112233445566778899aabbccddeeff"


@pytest.fixture
def loom_sa(guest):
    def run(*words, **options):
        return guest.run(["loom-sa", *words, "--device", guest.env["LOOM_ROCE_DEV"]], **options)

    yield run
    run("delete", "tool", "--key", KEY, check=False)


def test_register_resolve_and_delete(loom_sa):
    loom_sa("register", "tool", "--address", "192.0.2.7", "--port", "4420", "--data16", "1,0xbeef")
    loom_sa("register", "tool", "--address", "2001:db8::7", "--id", "0xfedcba9876543210")

    assert loom_sa("resolve", "tool").stdout.splitlines() == [
        "NAME  ADDRESS      PORT   ID                  PKEY    LEASE",
        "tool  192.0.2.7    4420   0x0000000001061144  0xffff  forever",
        "tool  2001:db8::7  12816  0xfedcba9876543210  0xffff  forever",
    ]
    [found] = json.loads(loom_sa("resolve", "--port", "4420", "--json").stdout)
    assert (found["name"], found["data16"]) == ("tool", [1, 0xBEEF, 0, 0, 0, 0, 0, 0])

    [deleted] = json.loads(loom_sa("delete", "tool", "--address", "192.0.2.7", "--json").stdout)
    assert deleted == found
    [left] = json.loads(loom_sa("resolve", "tool", "--json").stdout)
    assert left["address"] == "2001:db8::7"


def test_the_address_defaults_to_the_ports_own(guest, loom_sa):
    [record] = json.loads(loom_sa("register", "tool", "--port", "1", "--json").stdout)
    assert record["address"] == guest.env["LOOM_ROCE_ADDR6"]


def test_no_match_has_its_own_exit_status(loom_sa):
    result = loom_sa("resolve", "tool", "--json", check=False)
    assert (result.status, json.loads(result.stdout)) == (NO_MATCH, [])
    assert loom_sa("delete", "tool", check=False).status == NO_MATCH


def test_a_refusal_is_reported(loom_sa):
    loom_sa("register", "tool", "--port", "1", "--key", KEY)
    result = loom_sa("delete", "tool", check=False)
    assert result.status == 1 and "permission is denied" in result.stderr


def write_services(guest, ports):
    text = "".join(f'[[service]]\nname = "tool"\naddress = "192.0.2.7"\nport = {port}\n'
                   for port in ports)
    guest.run('printf %s "$TEXT" >services.toml', env={"TEXT": text})


def test_a_file_is_registered_whole_or_not_at_all(guest, loom_sa):
    write_services(guest, [1, 2, 70000])
    assert "services.toml:12: " in loom_sa("register", "-f", "services.toml", check=False).stderr
    assert loom_sa("resolve", "tool", check=False).status == NO_MATCH

    write_services(guest, [3, 1, 2])
    loom_sa("register", "-f", "services.toml")
    assert [r["port"] for r in json.loads(loom_sa("resolve", "tool", "--json").stdout)] == [3, 1, 2]
    loom_sa("delete", "-f", "services.toml")
    assert loom_sa("resolve", "tool", check=False).status == NO_MATCH


@pytest.mark.parametrize("words, status, message", [
    ("delete", 2, "say what to delete"),
    ("register tool", 2, "needs a port or an id"),
    ("resolve --sa 192.0.2.1", 2, "must be IPv6"),
    ("resolve --sa 2001:db8:2::99", 1, "cannot reach the SA at 2001:db8:2::99"),
    ("resolve --ib-port 2", 1, "no active InfiniBand or RoCE port 2"),
    ("serve", 1, "another SA is already serving"),
])
def test_a_failure_names_its_cause(guest, words, status, message):
    command = ["loom-sa", *words.split(), "--device", guest.env["LOOM_ROCE_DEV"]]
    result = guest.run(command, check=False)
    assert result.status == status and message in result.stderr


def test_a_machine_without_the_rdma_modules_has_no_port(new_guest):
    no_loading = "echo /bin/false >/proc/sys/kernel/modprobe"
    result = new_guest().run(f"{no_loading}; loom-sa resolve tool", check=False)
    assert result.status == 1 and "no active InfiniBand or RoCE port" in result.stderr


def run_example(guest, address, others=()):
    if guest.machine.stock:
        pytest.skip("not applicable: the in-tree ucma has no services on RoCE")
    assert guest.run(["service-demo", "tool", "roce", address, "7471"]).stdout.splitlines() == [
        f"resolved tool to {address} port 7471",
        *(f"resolved tool to 192.0.2.7 port {port}" for port in others),
        "connected; the server says: hello",
        "read back a USER event: status 7, argument 0x1122334455667788",
    ]


@pytest.mark.parametrize("variable", ["LOOM_ROCE_ADDR", "LOOM_ROCE_ADDR6"])
def test_the_example_connects(guest, loom_sa, variable):
    loom_sa("register", "tool", "--address", guest.env[variable], "--port", "7471")
    run_example(guest, guest.env[variable])


def test_an_sa_serves_another_guest(guest_pair):
    server, client = guest_pair("sa")
    address = client.env["LOOM_ROCE_ADDR"]
    client.run(["loom-sa", "register", "tool", "--address", address, "--port", "7471"])
    write_services(server, range(1, 101))
    server.run("loom-sa register -f services.toml")

    run_example(client, address, others=range(1, 101))
    assert len(json.loads(client.run("loom-sa delete tool --json").stdout)) == 101
