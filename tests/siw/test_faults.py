"""The example of docs/reference/faults.md: a fault against an unmodified program."""

import pytest
from support.conversation import PORTS, serve


@pytest.mark.needs("siw")
def test_rping_reports_the_chosen_status(guest):
    control = f"/sys/class/infiniband/{guest.env['LOOM_SIW_DEV']}/fault_fail_wr"
    port = next(PORTS)
    common = ["-a", guest.env["LOOM_SIW_ADDR"], "-p", port, "-C", "10", "-v"]
    server = serve(guest, ["rping", "-s", *common], port)
    try:
        # A ping is six requests, of which the client posts the first.
        guest.run(f"echo 13 10 > {control}")
        client = guest.run(["rping", "-c", *common], check=False)
    finally:
        guest.run(f"echo 0 > {control}")
    server.stop()

    assert client.stdout.count("ping data:") == 2
    assert "cq completion failed status 10" in client.output
