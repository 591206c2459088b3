"""Commands in a guest, and what becomes of a guest that goes wrong."""

import os
import signal
import time

import pytest
from rdma_loom.guest import channel
from rdma_loom.guest.channel import GuestLost, Timeout
from rdma_loom.guest.guest import Guest
from rdma_loom.guest.qemu import Machine
from rdma_loom.host import LoomError


def test_output_errors_status_and_console_are_kept_apart(guest):
    script = "echo out; echo '<3>from the kernel' >/dev/kmsg; echo err >&2; exit 7"
    result = guest.run(script, check=False)
    assert (result.stdout, result.stderr, result.status) == ("out\n", "err\n", 7)
    assert "from the kernel" in guest.new_kernel_log()


def test_words_arrive_intact(guest):
    words = ["a b", "'\"", "$HOME", "", "\n", "é"]
    assert guest.run(["printf", "%s|", *words]).stdout == "".join(f"{word}|" for word in words)


def test_large_output_arrives_whole(guest):
    assert guest.run(["seq", "200000"]).stdout.split() == [str(n) for n in range(1, 200001)]


def test_a_missing_program_and_a_signal_have_the_statuses_of_a_shell(guest):
    assert guest.run(["no-such-program"], check=False).status == 127
    assert guest.start(["sleep", "100"]).stop(signal.SIGTERM).status == 128 + signal.SIGTERM


def test_a_command_past_its_deadline_is_killed_and_its_output_shown(guest):
    process = guest.start("echo begun; sleep 1000")
    process.wait_for_output("begun")
    with pytest.raises(Timeout, match="begun\n?$"):
        process.wait(timeout=0.1)
    assert process.status == 128 + signal.SIGKILL


def test_a_failure_shows_control_characters_as_text(guest):
    with pytest.raises(LoomError) as failure:
        guest.run(["sh", "-c", r"printf '\033[2J'; false"])
    assert "\033" not in str(failure.value) and r"\x1b[2J" in str(failure.value)


def test_writes_do_not_reach_the_host(guest, tmp_path):
    script = 'mkdir -p "$1"; echo x >"$1/file"; echo y >"$2/file"'
    guest.run(["sh", "-ec", script, "-", tmp_path, guest.scratch])
    assert not (tmp_path / "file").exists()
    assert (guest.scratch / "file").read_text() == "y\n"


def test_a_guest_has_no_device_that_leads_outside(guest):
    classes = guest.run("cat /sys/bus/pci/devices/*/class").stdout.split()
    assert classes and not [kind for kind in classes if kind.startswith("0x02")]


def test_a_hung_guest_is_ended_and_shows_its_last_messages(kernel, monkeypatch):
    monkeypatch.setattr(channel, "KILL_SECONDS", 1)
    with Guest(Machine(kernel)) as guest:
        qemu = guest._qemu.pid
        with pytest.raises(GuestLost, match="(?s)the guest hung.*last words"):
            process = guest.start("echo '<2>last words' >/dev/kmsg; echo go; sleep 1000")
            process.wait_for_output("go")
            deadline = time.monotonic() + 60
            while "last words" not in guest.console() and time.monotonic() < deadline:
                time.sleep(0.05)
            os.kill(qemu, signal.SIGSTOP)
            process.wait(timeout=0.1)
        assert not os.path.exists(f"/proc/{qemu}")
