"""Reading a guest's kernel log, and judging it."""

import re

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


def trouble(log: str) -> str | None:
    """The log from shortly before its first report of a kernel fault, if it has one."""
    lines = log.splitlines()
    for number, line in enumerate(lines):
        if TROUBLE.search(line):
            return "\n".join(lines[max(number - 5, 0) : number + 250])
    return None
