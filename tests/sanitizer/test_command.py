"""loom-sanitize as a command: its output and status, and the programs that could escape it."""

import json
import re
import shutil
import signal

import pytest
from rdma_loom.build import userspace
from rdma_loom.toolbox import tools
from support.launcher import finish, started
from support.sanitizer import FOUND, leads_to, sanitize

PROGRAM = userspace.PROGRAMS / "loom-sanitize"
LIBRARY = userspace.PROGRAMS / "libloom-sanitize.so"
CHANGED = ["misuses", "ib", "changed", "faulty"]
on_a_link = pytest.mark.needs("ib")


@on_a_link
def test_a_report_says_what_where_and_what_to_do(guest):
    done = guest.run(["loom-sanitize", "misuses", "ib", "extended", "faulty"], check=False)
    report = r"""loom-sanitize: send buffer changed before its completion
  WRITE of 256 bytes at 0x\w+, wr_id 0, QP 0x\w+ on loomib0; byte 0 differs
  posted at  loom::twins::extended  misuses.cpp:(\d+)
             loom::twins::run       twins.hpp:\d+
             main                   misuses.cpp:\d+
  An adapter reads the buffer after ibv_post_send returns\. Wait for the completion, or send it inline\.
  \[buffer-changed\] in misuses, process \d+ on node1
  3 times in all: send buffer changed before its completion, at misuses.cpp:\1
"""  # noqa: E501
    assert re.fullmatch(report, done.stderr), done


@on_a_link
def test_children_are_watched_whatever_their_environment_and_repeats_are_counted(guest):
    program = userspace.TEST_PROGRAMS / "reach-linked"
    script = f"{program}; env -i {program}; LD_PRELOAD= {program}; exit 3"
    done, (finding,) = sanitize(guest, script, "--leaks")
    assert (done.status, finding["count"], done.stderr.count("loom-sanitize:")) == (3, 3, 1)


@on_a_link
def test_a_program_that_loads_libibverbs_itself_is_watched(guest):
    done, (finding,) = sanitize(guest, ["reach-loading"], "--leaks")
    assert done.status == FOUND and leads_to(finding, "reach.c", "reach")


@on_a_link
@pytest.mark.parametrize(
    "command, why",
    [
        (["reach-static"], "linked statically"),
        ("reach-static; true", "linked statically"),
        (["reach-embedded"], "opened past the sanitizer"),
        (["reach-loading", "by dlvsym"], "opened past the sanitizer"),
    ],
)
def test_a_program_that_escapes_does_not_pass(guest, command, why):
    done, (finding,) = sanitize(guest, command)
    assert (done.status, finding["kind"]) == (FOUND, "not-watched") and why in finding["title"]


@on_a_link
def test_text_from_the_program_stays_text(guest):
    script = r"""name=/dev/shm/$(printf 'a\033[2J\nloom-sanitize: "\377')
        cp "$(command -v reach-linked)" "$name"; "$name"; rm "$name" """
    done, (finding,) = sanitize(guest, script, "--leaks")
    assert finding["program"] == r'a\x1b[2J\x0aloom-sanitize: "\xff'
    assert "\033" not in done.stderr and len(re.findall("^loom-san", done.stderr, re.M)) == 1


@on_a_link
@pytest.mark.parametrize(
    "rule, is_suppressed",
    [
        ("\ufeff# known\r\n\r\n buffer-changed : loom::verbs::Qp::post\t# why\r\n", True),
        ("buffer-changed:misuses.cpp", True),
        ("buffer-changed:misuse?", True),
        ("buffer-freed:*\nbuffer-changed:misuses.c\n", False),
    ],
)
def test_a_suppression_needs_the_kind_and_a_frame(guest, rule, is_suppressed):
    (file := guest.scratch / "rules").write_bytes(rule.encode())
    done, findings = sanitize(guest, CHANGED, "--suppressions", file)
    assert (done.status, len(findings)) == ((0, 0) if is_suppressed else (FOUND, 1))


@pytest.mark.parametrize(
    "content, message",
    [
        (b"leak:a\r\n\r\nleek:b\r\n", "rules:3: 'leek' is not one of buffer-changed, "),
        (b"leak:\n", "rules:1: a suppression is KIND:PATTERN"),
        ("leak:a\n".encode("utf-16"), "rules is UTF-16"),
        (b"#" * (2 << 20), "cannot read rules: File too large"),
    ],
    ids=["kind", "pattern", "utf-16", "large"],
)
def test_a_bad_suppression_is_refused_before_the_command_runs(tmp_path, content, message):
    (tmp_path / "rules").write_bytes(content)
    done = finish([PROGRAM, "--suppressions", "rules", "echo", "ran"], cwd=tmp_path)
    assert (done.returncode, done.stdout) == (125, "") and message in done.stderr


@pytest.mark.parametrize(
    "command, status",
    [(["true"], 0), (["sh", "-c", "kill -SEGV $$"], 139), (["no-such"], 127), (["/"], 126)],
)
def test_the_status_is_the_commands_and_each_run_adds_a_line(tmp_path, command, status):
    for _ in range(2):
        assert finish([PROGRAM, "--json", "log", *command], cwd=tmp_path).returncode == status
    run = {"version": 1, "command": command, "status": status, "findings": [], "suppressed": 0}
    assert list(map(json.loads, (tmp_path / "log").read_text().splitlines())) == [run, run]


def test_json_that_cannot_be_written_fails_the_run():
    assert finish([PROGRAM, "--json", "/dev/full", "true"]).returncode == 125


def test_a_signal_reaches_the_command():
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done"
    with started([PROGRAM, "sh", "-c", script]) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 7


def test_it_works_from_a_folder_that_ld_preload_cannot_name(tmp_path):
    (folder := tmp_path / "my: tools").mkdir()
    for file in PROGRAM, LIBRARY:
        shutil.copy(file, folder)
    done = finish([folder / PROGRAM.name, "cat", "/proc/self/maps"])
    assert f"{folder}/{LIBRARY.name}" in done.stdout and not done.stderr


def test_a_program_can_have_address_sanitizer_too(tmp_path):
    (tmp_path / "a.c").write_text("#include <stdlib.h>\nint main() { free(malloc(1)); return 7; }")
    tools.run(["gcc", "-fsanitize=address", "a.c"], cwd=tmp_path)
    done = finish([PROGRAM, "sh", "-c", "ASAN_OPTIONS=detect_leaks=0 ./a.out"], cwd=tmp_path)
    assert (done.returncode, done.stderr) == (7, "")


def test_a_shell_to_another_host_does_not_pass(tmp_path):
    shutil.copy(tools.ROOT / "usr/bin/true", tmp_path / "ssh")
    done = finish([PROGRAM, "sh", "-c", "./ssh far program"], cwd=tmp_path)
    assert done.returncode == FOUND and "ssh starts programs out of the" in done.stderr


@on_a_link
def test_sudo_does_not_pass_where_it_would_drop_the_library(guest):
    script = f"""cp {tools.ROOT}/usr/bin/true /run/sudo; loom-sanitize /run/sudo
        chown 1000 /run/sudo; chmod u+s /run/sudo; loom-sanitize /run/sudo || true; rm /run/sudo"""
    assert guest.run(script).stderr.count("sudo starts programs out of") == 1


def test_the_library_needs_only_the_glibc_of_ubuntu_22_04_and_gives_only_its_hooks():
    dynamic = tools.run(["objdump", "-p", LIBRARY])
    assert set(re.findall(r"NEEDED +(\S+)", dynamic)) <= {"libc.so.6", "ld-linux-x86-64.so.2"}
    assert "PATH" not in dynamic
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 35
    assert not re.findall(r"^_(?!_asan).*", tools.run(["nm", "-DUj", LIBRARY]), re.MULTILINE)
