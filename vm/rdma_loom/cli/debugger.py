"""gdb on a guest's kernel, with the symbols of our modules."""

import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ..guest.guest import Guest
from ..host import LoomError, say
from ..toolbox import tools


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)) + '"'


def _symbol_commands(guest: Guest) -> list[str]:
    commands = []
    headers = guest.machine.kernel.headers
    if headers and (headers / "vmlinux").exists():
        commands.append(f"symbol-file {_quoted(headers / 'vmlinux')}")
    for name in sorted(guest.loaded_modules()):
        module = Path(guest.env["LOOM_MODULES_DIR"]) / f"{name}.ko"
        if module.exists():
            listing = guest.run(["grep", "-r", "."], cwd=f"/sys/module/{name}/sections").stdout
            sections = dict(re.findall(r"^([\w.]+):(0x\w+)$", listing, re.MULTILINE))
            text = sections.pop(".text")
            wanted = {s: a for s, a in sections.items() if re.match(r"\.(text|data|rodata|bss)", s)}
            others = " ".join(f"-s {section} {address}" for section, address in wanted.items())
            commands.append(f"add-symbol-file {_quoted(module)} {text} {others}")
    return commands


def attach(guest: Guest, job: Callable[[], int | None]) -> int | None:
    """Stop the guest under gdb. `job` starts when the user continues; its status is returned."""
    folder = guest.scratch.parent
    attached = folder / "attached"
    script = folder / "gdbinit"
    commands = ["set confirm off", "set pagination off", "set architecture i386:x86-64"]
    commands += _symbol_commands(guest)
    # A panic ends QEMU, so stop before it does.
    panic = guest.run(["grep", "-m1", " T panic$", "/proc/kallsyms"]).stdout.split()[0]
    commands += [f"target remote {folder / 'gdb'}", f"hbreak *0x{panic}"]
    commands.append(f"append value {attached} 1")
    script.write_text("\n".join(commands) + "\n")

    # Ctrl-C belongs to gdb now.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    outcome: Future[int | None] = Future()
    command = ["gdb", "-q", "-x", str(script)]
    with subprocess.Popen(command, env=tools.before_the_host()) as gdb:

        def work() -> None:
            while not attached.exists() and gdb.poll() is None:
                time.sleep(0.05)
            try:
                outcome.set_result(job())
                say("the command has ended. Quit gdb for its status.")
                gdb.send_signal(signal.SIGINT)  # back to the prompt
            except LoomError as error:
                say("a guest has been lost. Quit gdb to see why.")
                outcome.set_exception(error)

        say("the guest is stopped. Set breakpoints, then `continue` to start the command.")
        threading.Thread(target=work, daemon=True).start()
    signal.signal(signal.SIGINT, previous)
    return outcome.result()
