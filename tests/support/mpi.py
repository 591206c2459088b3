"""An MPI program that checks every byte, and the options that make Open MPI take RDMA."""

from pathlib import Path

from rdma_loom.toolbox import tools

UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
LIBFABRIC = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs"
ACROSS = "mpirun --allow-run-as-root --hostfile $LOOM_HOSTFILE --map-by node"
PAIR_BYTES = sum(32**power for power in range(5))  # from each rank to each other
RANK = """
rank=$OMPI_COMM_WORLD_RANK
UCX_NET_DEVICES=loomib$rank:1 FI_VERBS_IFACE=ib$((2 * rank)) exec "$@"
"""
ON_ONE_NODE = {
    "ucx_rc": f"{UCX} -x UCX_TLS=rc,self",
    "ucx_ud": f"{UCX} -x UCX_TLS=ud,self",
    "libfabric": LIBFABRIC,
}


def build(folder):
    source = Path(__file__).parent.parent / "programs/mpi/exchange.c"
    tools.run(["mpicc", "-O1", "-o", folder / "exchange", source])
    return folder / "exchange"


def expected(nodes):
    """What it prints, sorted, with a rank on each of these nodes."""
    total = len(nodes) * (len(nodes) - 1) * PAIR_BYTES
    return [f"rank {n} on node{node}: {total} bytes in all" for n, node in enumerate(nodes)]


def two_ranks(guest, options, program):
    """The command for two ranks in one guest, each kept to an HCA of its own."""
    script = guest.scratch / "rank.sh"
    script.write_text(RANK)
    return f"mpirun --allow-run-as-root --oversubscribe -n 2 {options} sh {script} {program}"
