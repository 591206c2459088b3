"""A stock server and its client, in one guest or in two."""

import itertools
import re
import signal

from rdma_loom.host import LoomError

from . import retries

# No port is used twice, so that TCP's time-wait never gets in the way.
PORTS = itertools.count(21000)
AWAIT_CM_LISTENER = 'until rdma resource show cm_id | grep -q "LISTEN.*:$1 "; do sleep 0.1; done'
AWAIT_TCP_LISTENER = 'until ss -Hltn "sport = $1" | grep -q .; do sleep 0.1; done'

TRIES = 5
# With -R, perftest connects twice. In create_rdma_cm_connection() the ends shake hands, and only
# then does the server listen again, while the client connects. The client's own retry uses the ids
# that it has just freed. Only the second connection fails in these words, and the statuses say
# that nobody listened: InfiniBand's "invalid service ID", and ECONNREFUSED.
EARLY_PERFTEST = "perftest connected before its server listened again"
NOBODY_LISTENED = re.compile(r"^Event: RDMA_CM_EVENT_REJECTED; error: (8|-111)\.$", re.MULTILINE)
# siw_accept() sends the MPA reply before it hands the socket to the QP. Data that comes between
# goes to siw_cm_llp_data_ready(), which ignores it, and stays unread until more comes.
DEAF_SIW = "the in-tree siw missed the first message"
# In rdma-core 56, main() of rping and of cmtime frees the event channel without ending the thread
# that reads it. If that thread is between two reads, its next one fails, and it exits with an
# error although all the work is done.
FREED_CHANNEL = "the program freed its event channel under its own thread"
CHANNEL_GONE = re.compile(r"^rdma_get_cm_event: Bad file descriptor$", re.MULTILINE)


def serve(guest, command, port, await_listener=AWAIT_CM_LISTENER, prefix=()):
    """Start a server, and return it once it listens. `prefix` can enter a namespace."""
    server = guest.start([*prefix, *command])
    try:
        guest.run([*prefix, "sh", "-c", await_listener, "sh", port])
    finally:
        assert server.status is None, server.result()
    return server


def _lost_race(server, port, caller):
    """The race that spoils this try, if one shows before `caller` ends or has run for 2 minutes."""

    def came_early():
        return NOBODY_LISTENED.search(caller.result().stderr)

    unread = 0
    for _ in range(12):
        if caller.channel.wait(lambda: caller.status is not None or came_early(), 10):
            return EARLY_PERFTEST if came_early() else None
        if server.machine.stock:
            sockets = server.run(["ss", "-Htn", "state", "established", f"sport = :{port}"]).stdout
            unread = unread + 1 if any(int(line.split()[0]) for line in sockets.splitlines()) else 0
            if unread == 2:
                return DEAF_SIW
    return None


def _freed_its_channel(command, error):
    return str(command[0]).endswith(("rping", "cmtime")) and CHANNEL_GONE.search(str(error))


def converse(server, serving, client, calling, await_listener, prefixes=((), ()), timeout=120):
    """Run a command in each guest, and return what each printed. Both must succeed.

    Each gets a new port as its first option, `-p`. Only the races above earn another try.
    """
    for tries_left in reversed(range(TRIES)):
        port = next(PORTS)
        first, second = ([words[0], "-p", port, *words[1:]] for words in (serving, calling))
        with (
            serve(server, first, port, await_listener, prefixes[0]) as process,
            client.start([*prefixes[1], *second]) as caller,
        ):
            if tries_left and (race := _lost_race(server, port, caller)):
                retries.count(race)
                continue
            try:
                called = caller.wait(timeout)
                return process.wait().output, called.output
            except LoomError as error:
                if not (tries_left and _freed_its_channel(calling, error)):
                    raise
                retries.count(FREED_CHANNEL)
            finally:
                print(process.result())


def qperf_with_cm(server, client, words):
    """One test between two nodes.

    In cm_open_server(), qperf sends its client the port, and only then calls rdma_listen(). On the
    debug kernel the client would come first, so it is stopped from its request until that call.
    """

    def send(node, process, number):
        process.kill(number)
        node.run("true")  # the agent takes its orders in turn

    port = next(PORTS)
    with server.start(["qperf", "-lp", port]) as serving:
        server.wait_for_listener(port)
        send(server, serving, signal.SIGSTOP)
        with client.start(["qperf", "-lp", port, "-cm1", *words]) as calling:
            has_request = f'ss -Htn "sport = :{port}" | grep "^ESTAB *[1-9]"'
            server.run(f"until {has_request}; do sleep 0.1; done")
            send(client, calling, signal.SIGSTOP)
            serving.kill(signal.SIGCONT)
            server.run("until rdma resource show cm_id | grep LISTEN.*qperf; do sleep 0.1; done")
            calling.kill(signal.SIGCONT)
            return calling.wait(240).stdout
