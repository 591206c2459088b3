"""The benchmark's columns, and how a guest is brought to measure each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rdma_loom.build import modules
from rdma_loom.build.kernels import Kernel
from rdma_loom.guest.guest import Guest
from rdma_loom.guest.qemu import Machine
from rdma_loom.host import say

from .stored import PAIRS, ROUTES, Key

RUN_SECONDS = 1800
SANITIZE = ("loom-sanitize",)
SAMPLING = {
    # The guest's housekeeping can add some millions of instructions to a sample. The median of
    # three is free of that, and a long sample does not feel it.
    "instructions": ["--samples=3", "--enough-ms=150"],
    # One sample in each round.
    "wall": ["--samples=1", "--sample-ms=60"],
}


@dataclass(frozen=True)
class Column:
    name: str
    guest: str  # loom, fabric, stock or gso. Columns that agree share one.
    transport: str = "rdma"
    set_up: str = ""
    link_type: str = ""
    routes: Sequence[str] = ROUTES
    scales: bool = False
    prefix: Sequence[str] = ()


COLUMNS = {
    column.name: column
    for column in (
        Column("loom-siw", "loom", set_up="siw", link_type="siw", scales=True),
        Column("siw", "stock", set_up="siw", link_type="siw", scales=True),
        Column("siw-gso", "gso", set_up="siw", link_type="siw"),
        Column("rxe", "gso", set_up="roce", link_type="rxe", scales=True),
        Column("tcp", "loom", transport="tcp"),
        Column("memcpy", "loom", transport="memcpy", routes=["local"]),
        # Apart, so that no other column shares its CPU with OpenSM.
        Column("loom-ib", "fabric", set_up="ib", routes=["local"], scales=True),
        Column("loom-siw-sanitized", "loom", "rdma", "siw", "siw", ["local"], prefix=SANITIZE),
        Column("loom-ib-sanitized", "fabric", set_up="ib", routes=["local"], prefix=SANITIZE),
    )
}

CLIENT, SERVER = "198.18.0.1", "198.18.0.2"
# Both ends of the veth pair stay in the root namespace, the only one that rxe serves. Rules ahead
# of the local table send packets over the pair, where they would otherwise go through lo.
VETH = f"""
ip -batch - <<END
link add client0 mtu 1500 type veth peer name server0 mtu 1500
address add {CLIENT}/24 dev client0
address add {SERVER}/24 dev server0
link set client0 up
link set server0 up
route add {SERVER} dev client0 src {CLIENT} table 100
route add {CLIENT} dev server0 src {SERVER} table 100
rule add pref 10 iif lo lookup 100
rule add pref 20 lookup local
rule delete pref 0
END
for end in client0 server0; do echo 1 >/proc/sys/net/ipv4/conf/$end/accept_local; done
"""


@dataclass(frozen=True)
class Plan:
    """What one guest measures."""

    kernel: Kernel
    columns: Sequence[Column]
    measures: Sequence[str]  # wall alone, or the others, which count instructions
    routes: Sequence[str]
    workloads: Sequence[str]
    rounds: int = 1

    def machine(self) -> Machine:
        kind = self.columns[0].guest
        env = {}
        stock = kind in ("stock", "gso")
        if stock and any(column.set_up == "siw" for column in self.columns):
            env["LOOM_STOCK_SIW"] = str(modules.stock_siw(self.kernel, gso=kind == "gso"))
        wall = "wall" in self.measures
        return Machine(self.kernel, stock=stock, cpus=2 if wall else 1, icount=not wall, env=env)


@contextmanager
def _route(guest: Guest, column: Column, route: str) -> Iterator[list[str]]:
    """Gives the options that make loom-bench take the route."""
    if column.set_up == "ib":
        yield ["--server", guest.env["LOOM_IB_ADDR"], "--client", guest.env["LOOM_IB_ADDR2"]]
        return
    if route == "local":
        address = guest.env[f"LOOM_{column.set_up.upper()}_ADDR"] if column.set_up else "127.0.0.1"
        over_tcp = column.link_type == "siw" or column.transport == "tcp"
        yield ["--server", address, *(["--wire", "lo"] if over_tcp else [])]
        return
    ends = ("client0", "server0") if column.link_type else ()
    for end in ends:
        guest.run(["rdma", "link", "add", f"on_{end}", "type", column.link_type, "netdev", end])
    yield ["--server", SERVER, "--client", CLIENT, "--wire", "client0"]
    for end in ends:
        guest.run(["rdma", "link", "delete", f"on_{end}"])


def _jobs(plan: Plan, column: Column) -> Iterator[tuple[str, str, list[str]]]:
    """The measure, the route and the options of each run of loom-bench."""
    for measure in plan.measures:
        if measure == "scale":
            if column.scales:
                yield measure, "local", [f"--pairs={pairs}" for pairs in PAIRS]
            continue
        for route in column.routes:
            if route in plan.routes:
                yield measure, route, [*SAMPLING[measure], *plan.workloads]


def has_work(plan: Plan) -> bool:
    return any(next(_jobs(plan, column), None) for column in plan.columns)


def _take_round(plan: Plan, guest: Guest, samples: dict[Key, list[float]]) -> None:
    for column in plan.columns:
        for measure, route, options in _jobs(plan, column):
            guest.need(*column.set_up.split())
            say(f"measuring {column.name}: {measure}, {route}")
            with _route(guest, column, route) as addresses:
                command = ["loom-bench", "--transport", column.transport, *addresses, *options]
                printed = guest.run([*column.prefix, *command], RUN_SECONDS).stdout
            for name, *values in map(str.split, printed.splitlines()):
                key = Key(measure, column.name, route, name)
                samples.setdefault(key, []).extend(map(float, values))


def take_samples(plan: Plan, samples: dict[Key, list[float]]) -> Iterator[None]:
    """Add to `samples` as figures come in, so that a failure does not lose the earlier ones.

    It pauses after each round, with its guest idle, so that another guest can take a turn.
    """
    with Guest(plan.machine()) as guest:
        guest.run(VETH)
        for _ in range(plan.rounds):
            _take_round(plan, guest, samples)
            yield
