"""loom-fault as the front for the faults of one node. tests/fabric has those of the cables."""

import re

import pytest
from support.conversation import PORTS, serve


@pytest.fixture(autouse=True)
def _clear(guest):
    yield
    guest.run("loom-fault clear")
    assert guest.run("loom-fault list").stdout == ""


@pytest.mark.needs("siw")
def test_a_stalled_qp_sends_nothing_until_it_is_cleared(guest):
    options = ["-a", guest.env["LOOM_SIW_ADDR"], "-p", port := next(PORTS), "-v"]
    serve(guest, ["rping", "-s", *options[:-1]], port)
    client = guest.start(["stdbuf", "-oL", "rping", "-c", *options])
    client.wait_for_output("rdma-ping-1:")
    qp = re.search(r"lqpn (\d+)", guest.run("rdma resource show qp link siw0").stdout)[1]
    guest.run(f"loom-fault stall siw0 {qp}")
    assert guest.run("loom-fault list").stdout == f"stall siw0 {qp}\n"
    sent = "cat /sys/class/infiniband/siw0/ports/1/hw_counters/tx_fpdus"
    guest.run(f'until [ "$({sent}; sleep 0.5)" = "$({sent})" ]; do :; done')
    pings = client.result().stdout.count("\n")
    guest.run("loom-fault clear")
    client.wait_for_output(f"rdma-ping-{pings + 5}:")


@pytest.mark.needs("siw")
def test_an_event_reaches_a_running_program(guest):
    port = next(PORTS)
    server = serve(guest, ["rping", "-s", "-a", guest.env["LOOM_SIW_ADDR"], "-p", port], port)
    ids = guest.run("cat /proc/$(pgrep -nx rping)/fdinfo/*").stdout
    guest.run(["loom-fault", "event", re.search(r"cm_id:\s+(\d+)", ids)[1], "DEVICE_REMOVAL"])
    server.channel.wait(lambda: "device removal" in server.result().stderr, 60)
    assert "device removal" in server.result().stderr


@pytest.mark.needs("sa")
def test_the_sa_refuses_until_it_is_cleared(guest):
    resolve = ["loom-sa", "resolve", "nobody", "-d", guest.env["LOOM_ROCE_DEV"]]
    usual = guest.run(resolve, check=False).output
    guest.run("loom-fault sa refuse denied")
    assert "denied" in guest.run(resolve, check=False).stderr and "denied" not in usual
    guest.run("loom-fault clear")
    assert guest.run(resolve, check=False).output == usual
