"""A stock server and its client, in one guest or in two."""

import itertools

# No port is used twice, so that TCP's time-wait never gets in the way.
PORTS = itertools.count(21000)
AWAIT_CM_LISTENER = 'until rdma resource show cm_id | grep -q "LISTEN.*:$1 "; do sleep 0.1; done'
AWAIT_TCP_LISTENER = 'until ss -Hltn "sport = $1" | grep -q .; do sleep 0.1; done'


def serve(guest, command, port, await_listener=AWAIT_CM_LISTENER, prefix=()):
    """Start a server, and return it once it listens. `prefix` can enter a namespace."""
    server = guest.start([*prefix, *command])
    try:
        guest.run([*prefix, "sh", "-c", await_listener, "sh", port])
    finally:
        assert server.status is None, server.result()
    return server


def _is_deaf(server, port, caller):
    """Whether an in-tree siw server leaves input unread while `caller` waits.

    That driver sends its MPA reply before it hooks the socket, and misses data that comes between.
    """
    unread = 0
    for _ in range(12 if server.machine.stock else 0):
        if caller.channel.wait(lambda: caller.status is not None, 10):
            break
        sockets = server.run(["ss", "-Htn", "state", "established", f"sport = :{port}"]).stdout
        unread = unread + 1 if any(int(line.split()[0]) for line in sockets.splitlines()) else 0
        if unread == 2:
            return True
    return False


def converse(server, serving, client, calling, await_listener, prefixes=((), ()), timeout=120):
    """Run a command in each guest, and return what each printed. Both must succeed.

    Each gets a new port as its first option, `-p`.
    """
    for tries_left in reversed(range(3)):
        port = next(PORTS)
        first, second = ([words[0], "-p", port, *words[1:]] for words in (serving, calling))
        with (
            serve(server, first, port, await_listener, prefixes[0]) as process,
            client.start([*prefixes[1], *second]) as caller,
        ):
            if tries_left and _is_deaf(server, port, caller):
                continue
            try:
                called = caller.wait(timeout)
                return process.wait().output, called.output
            finally:
                print(process.result())
