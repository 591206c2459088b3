"""Reading a guest's kernel log, and judging it."""

import re
from collections.abc import Iterator

TROUBLE = re.compile(
    r"\bWARNING:|\bBUG\b|\bOops\b|Kernel panic|\bUBSAN:|\bODEBUG:"
    r"|general protection fault(?! ip:)"  # with "ip:" it is a program's
    r"|INFO: (task .* blocked|rcu_\w+ (self-)?detected|trying to register)|list_\w+ corruption"
    r"|refcount_t:|new suspected memory leaks|unregister_netdevice: waiting"
    r"|\] (Poison|Redzone|Left Redzone|Right Redzone) overwritten"
)


def from_records(records: str) -> str:
    """/dev/kmsg records as dmesg shows them. The kernel has escaped their text."""
    found = re.findall(r"^\d+,\d+,(\d+),[^;]*;(.*)$", records, re.MULTILINE)
    return "".join(f"[{int(micros) / 1e6:12.6f}] {text}\n" for micros, text in found)


def troubles(log: str) -> Iterator[str]:
    """Each stretch of the log that starts shortly before a report of a kernel fault."""
    lines, shown = log.splitlines(), 0
    for number, line in enumerate(lines):
        if number >= shown and TROUBLE.search(line):
            yield "\n".join(lines[max(number - 5, shown) : number + 250])
            shown = number + 250


def trouble(log: str) -> str | None:
    return next(troubles(log), None)
