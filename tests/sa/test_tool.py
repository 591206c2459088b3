"""The commands of loom-sa, and the example program, on RoCE."""

import json

import pytest

pytestmark = pytest.mark.needs("sa")
NO_MATCH = 3
ROCE_SA = "/sys/module/loom_sa/parameters/roce_sa"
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


def ports(result):
    return [record["port"] for record in json.loads(result.stdout)]


def test_a_record_that_has_gone_does_not_keep_the_others(guest, loom_sa):
    write_services(guest, range(1, 501))
    loom_sa("register", "-f", "services.toml")
    loom_sa("delete", "--port", "4")

    result = loom_sa("delete", "-f", "services.toml", "--json", check=False)
    assert (result.status, ports(result)) == (0, [1, 2, 3, *range(5, 501)])
    assert result.stderr == "loom-sa: tool (0x0000000001060004 at 192.0.2.7): already gone\n"
    assert loom_sa("resolve", "tool", check=False).status == NO_MATCH
    assert loom_sa("delete", "-f", "services.toml", check=False).status == NO_MATCH


def test_a_record_that_is_refused_does_not_stop_the_others(guest, loom_sa):
    loom_sa("register", "tool", "--address", "192.0.2.7", "--port", "2", "--key", KEY)
    write_services(guest, [1, 2, 3])
    for words in "register -f services.toml", "delete tool":
        result = loom_sa(*words.split(), "--json", check=False)
        assert (result.status, ports(result)) == (1, [1, 3])
        assert "01060002 at 192.0.2.7): the SA refused: permission is denied" in result.stderr
    assert ports(loom_sa("resolve", "tool", "--json")) == [2]


@pytest.mark.needs("sa_spare")
def test_a_silent_sa_is_not_asked_for_each_record(guest):
    write_services(guest, [1, 2, 3])
    silent = "--device rxe_sa --sa 2001:db8:5a::1 --timeout 300"
    result = guest.run(f"loom-sa delete -f services.toml {silent}", check=False)
    assert (result.status, result.stderr.count("no answer")) == (1, 1)
    assert "records not tried: 2" in result.stderr


@pytest.mark.needs("ib")
@pytest.mark.parametrize("words", ["register tool --address 192.0.2.7 --port 1", "resolve tool",
                                   "delete tool"])
def test_with_two_sas_it_asks_which(guest, words):
    result = guest.run(f"loom-sa {words}", check=False)
    assert (result.status, result.stdout) == (2, "")
    for device in guest.env["LOOM_IB_DEV"], guest.env["LOOM_ROCE_DEV"]:
        assert f"-d {device} -i 1" in result.stderr


@pytest.mark.needs("ib")
def test_ports_that_share_an_sa_need_no_choice(guest, loom_sa):
    loom_sa("register", "tool", "--port", "1")
    named = ["loom-sa", "resolve", "tool", "--json", "--sa", guest.env["LOOM_SA_ADDR"]]
    assert ports(guest.run(named)) == [1]

    guest.run(f"echo >{ROCE_SA}")
    try:
        assert guest.run("loom-sa resolve tool", check=False).status == NO_MATCH
    finally:
        guest.run(f"echo $LOOM_SA_ADDR >{ROCE_SA}")


@pytest.mark.slow
@pytest.mark.needs("sa_spare")
def test_a_full_sa_is_listed(guest):
    file = guest.scratch / "full.toml"
    file.write_text("".join(f'[[service]]\nname = "full"\naddress = "::1"\nid = {number}\n'
                            for number in range(65_536)))
    spare = ["--device", "rxe_sa", "--sa", "2001:db8:5a::1"]
    with guest.start(["loom-sa", "serve", *spare[:2], "-f", file]) as server:
        server.wait_for_output("records: 65536", 300)
        rows = guest.run(["loom-sa", "resolve", *spare], 900).stdout.splitlines()[1:]
        assert [int(row.split()[3], 16) for row in rows] == list(range(65_536))
        one_more = guest.run(["loom-sa", "register", "more", "--port", "1", *spare], check=False)
        assert "out of resources" in one_more.stderr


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
