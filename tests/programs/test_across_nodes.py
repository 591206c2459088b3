"""Open MPI, UCX and the kernel's storage clients between nodes."""

import json
import re

import pytest
from support import mpi, storage
from support.conversation import PORTS

pytestmark = pytest.mark.cluster(nodes=4, link="siw,roce,ib")
SECONDS = 900
MPI_OVER = {
    "ucx": f"{mpi.UCX} -x UCX_NET_DEVICES=loomib0:1 -x UCX_TLS=rc,self",
    "libfabric": f"{mpi.LIBFABRIC} -x FI_VERBS_IFACE=ib0",
}


def counter(node, name):
    return int(node.guest.read(f"/sys/class/infiniband/loomib0/ports/1/counters/{name}"))


@pytest.mark.parametrize(
    "over, loss",
    [
        ("ucx", 1),
        *(
            pytest.param(*c, marks=pytest.mark.slow)
            for c in [("ucx", 0), ("libfabric", 0), ("libfabric", 1)]
        ),
    ],
)
def test_open_mpi_checks_every_byte(cluster, over, loss, tmp_path):
    before = [(counter(node, "port_rcv_data"), counter(node, "symbol_error")) for node in cluster]
    cluster.fault(f"loss {loss}% --seed 1")
    done = cluster["node1"].run(
        f"{mpi.ACROSS} -n 4 {MPI_OVER[over]} {mpi.build(tmp_path)}", SECONDS
    )

    assert sorted(done.stdout.splitlines()) == mpi.expected([1, 2, 3, 4])
    for node, (words, errors) in zip(cluster, before):
        assert 4 * (counter(node, "port_rcv_data") - words) > 3 * mpi.PAIR_BYTES
        assert (counter(node, "symbol_error") > errors) == bool(loss)


def test_nvme_over_fabrics(cluster):
    target, user = cluster["node3"], cluster["node2"]
    env = {"ADDRESS": target.env["LOOM_IB_ADDR"], "PORT": str(next(PORTS))}
    before = counter(target, "port_rcv_data")
    target.guest.run(storage.NVME_TARGET, SECONDS, env=env)
    user.guest.run(f"modprobe nvme-rdma; {storage.NVME_CONNECT}", SECONDS, env=env)
    script = f"""head -c 4M /dev/urandom >/dev/shm/data
        dd if=/dev/shm/data of=/dev/nvme0n1 bs=1M oflag=direct
        dd if=/dev/nvme0n1 bs=1M count=4 iflag=direct | cmp /dev/shm/data
        nvme disconnect --nqn {storage.NQN} >&2
        md5sum </dev/shm/data"""
    written = user.guest.run(script, SECONDS).stdout
    assert target.guest.run("head -c 4M /dev/shm/nvme-disk | md5sum").stdout == written
    assert counter(target, "port_rcv_data") - before > 1 << 20


@pytest.mark.slow
def test_nfs(cluster):
    server, client = cluster["node4"].guest, cluster["node1"].guest
    own, far = client.env["LOOM_IB_ADDR"], server.env["LOOM_IB_ADDR"]
    server.run(storage.NFS_SERVE, SECONDS, env={"ADDRESS": own})
    server.start(["rpc.mountd", "--foreground", "-N", "2", "-N", "3"])
    options = f"vers=4.1,proto=rdma,port=20049,addr={far},clientaddr={own}"
    script = f"""modprobe -a rpcrdma nfsv4; mkdir {storage.MOUNT}
        head -c 4000001 /dev/urandom >/dev/shm/file
        for step in cp cmp; do
            mount --internal-only -t nfs4 -o {options} {far}:/ {storage.MOUNT}
            $step /dev/shm/file {storage.MOUNT}/file
            grep xprt: /proc/self/mountstats >&2
            umount {storage.MOUNT}
        done
        md5sum </dev/shm/file"""
    done = client.run(script, SECONDS)
    assert server.run(f"md5sum <{storage.EXPORT}/file").stdout == done.stdout
    assert len(re.findall(r"xprt:\s+rdma ", done.stderr)) == 2


def test_the_sanitizer_follows_mpirun_to_other_nodes(cluster, tmp_path):
    command = "env -u LOOM_SANITIZE -u LOOM_SANITIZE_AFAR "
    command += "mpirun --allow-run-as-root --host node3,node4 reach-linked"
    done = cluster["node1"].run(
        f"loom-sanitize --leaks --json log {command}", SECONDS, False, cwd=tmp_path
    )
    (finding,) = json.loads((tmp_path / "log").read_text())["findings"]
    assert (done.status, finding["kind"], finding["count"]) == (122, "leak", 2)
    assert finding["host"] in ("node3", "node4")
