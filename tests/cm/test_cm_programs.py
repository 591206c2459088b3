"""The example program, and the modules that call the table."""

import pytest

pytestmark = pytest.mark.needs("cm", "roce", "ib")


def port_of(guest, link, second=False):
    """The device, first GID and LID of a port. RoCE has one device to be both ends."""
    name = "LOOM_ROCE_DEV" if link == "roce" else "LOOM_IB_DEV2" if second else "LOOM_IB_DEV"
    device = guest.env[name]
    port = f"/sys/class/infiniband/{device}/ports/1"
    return device, guest.read(f"{port}/gids/0").strip(), guest.read(f"{port}/lid").strip()


@pytest.mark.parametrize("link", ["roce", "ib"])
def test_pingpong(guest, link):
    server = guest.start(["cm-pingpong"])
    server.wait_for_output("listening")
    device, _, _ = port_of(guest, link)
    _, gid, lid = port_of(guest, link, second=True)
    assert "verified" in guest.run(["cm-pingpong", device, "0", gid, lid]).stdout
    assert "verified" in server.wait().stdout


@pytest.mark.parametrize("version", ["0x0001", "0x0101", "0x0200"])
def test_an_unknown_version_of_the_table_is_refused(guest, version):
    result = guest.run(["loom-insmod", "loom_cm_greeter", f"api_version={version}"], check=False)
    assert "Protocol not supported" in result.output


@pytest.mark.parametrize(
    "link, rounds", [("roce", 500), ("ib", 500), pytest.param("ib", 10_000, marks=pytest.mark.slow)]
)
def test_destroy_races_a_callback(guest, link, rounds):
    _, gid, lid = port_of(guest, link)
    guest.run(["loom-insmod", "loom_cm_race", f"gid={gid}", f"lid={lid}", f"rounds={rounds}"], 900)
    try:
        counts = {
            name: int(guest.read(f"/sys/module/loom_cm_race/parameters/{name}"))
            for name in ("overlaps", "forestalled", "violations")
        }
    finally:
        guest.run(["rmmod", "loom_cm_race"])
    print(counts)
    assert counts["violations"] == 0
    # Otherwise there was no race to lose.
    assert counts["overlaps"] > rounds / 100 and counts["forestalled"] > 0


@pytest.mark.parametrize(
    "scene", ["two_aprs_in_a_row", "timeout_of_a_reused_id", "timeout_of_a_freed_id"]
)
def test_a_late_event_does_no_harm(guest, scene):
    _, gid, lid = port_of(guest, "ib")
    words = ["loom-insmod", "loom_cm_late", f"gid={gid}", f"lid={lid}", f"scene={scene}"]
    assert guest.run(words, check=False).status == 0, guest.run("dmesg | tail -n 3").stdout
    guest.run(["rmmod", "loom_cm_late"])
