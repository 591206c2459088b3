"""Programs that are in wide use have no finding, or only one that their source shows to be true."""

import pytest
from support import mpi
from support.conversation import PORTS
from support.links import on
from support.sanitizer import sanitize

SECONDS = 600
slow = pytest.mark.slow


def findings_of(link, server, client):
    """Of both ends, by their titles up to a comma. A port fills each pair of braces."""
    port = next(PORTS)
    script = f"{server} & loom-wait {port}; {client}; wait $!".replace("{}", str(port))
    done, findings = sanitize(link.guest, script, timeout=SECONDS)
    assert done.status in (0, 122), done
    print(done.stderr)
    return {one["title"].partition(",")[0] for one in findings}


@on("ib")
@pytest.mark.parametrize("program", ["rc", "rc -N -e", "uc", "ud", "srq"])
def test_the_pingpongs(link, program):
    kind, *options = program.split()
    command = f"ibv_{kind}_pingpong {' '.join(options)} -p {{}} -c -n 50 -s 1024 -d"
    assert not findings_of(link, f"{command} loomib0", f"{command} loomib1 127.0.0.1")


@on("ib", "siw", "roce")
def test_rping(link):
    # Its status says nothing: conversation.py has the race at its end.
    options = f"-p {{}} -a {link['ADDR']} -C 20 -V"
    client = f"[ $(rping -c -v {options} -I {link.client_address} | grep -c 'ping data') = 20 ]"
    assert not findings_of(link, f"(rping -s {options} || true)", client)


@on("ib")
@pytest.mark.parametrize(
    "program",
    [
        "ib_send_bw",
        "ib_write_lat",
        "ib_read_bw",
        *(pytest.param(f"ib_{name}", marks=slow) for name in ("send_lat", "write_bw", "read_lat")),
        *(pytest.param(f"ib_{name}", marks=slow) for name in ("atomic_bw", "send_bw -b -c UD")),
    ],
)
def test_perftest(link, program):
    command = f"{program} -F -p {{}} -n {300 if '_bw' in program else 20} -d"
    assert not findings_of(link, f"{command} loomib0", f"{command} loomib1 127.0.0.1")


@on("ib")
def test_qperf(link):
    """rd_close() in its rdma.c calls ibv_dealloc_pd before rd_mrfree()."""
    tests = "rc_lat rc_bw rc_rdma_write_poll_lat rc_rdma_read_bw ud_lat ver_rc_fetch_add"
    client = f"qperf 127.0.0.1 -lp {{}} -li loomib1:1 -ri loomib0:1 -t 1 -to 60 {tests} quit"
    assert findings_of(link, "qperf -lp {}", client) == {"ibv_dealloc_pd failed"}


@on("siw")
@pytest.mark.parametrize("verb", ["write", pytest.param("read", marks=slow)])
def test_fio(link, verb):
    """fio_rdmaio_close_file() destroys the CQ before the QP, and deregisters no region."""
    job = "fio --name=job --ioengine=rdma --port={} --bs=64k --size=1m --iodepth=4"
    client = f"{job} --rw=write --verb={verb} --hostname={link['ADDR']}"
    calls = "ibv_destroy_cq", "ibv_destroy_comp_channel", "ibv_dealloc_pd"
    assert findings_of(link, f"{job} --rw=read", client) == {f"{call} failed" for call in calls}


@on("ib")
@pytest.mark.parametrize("endpoint", ["msg", pytest.param("rdm", marks=slow)])
def test_libfabric(link, endpoint):
    command = f"fi_pingpong -p verbs -e {endpoint} -c -I 20 -S 65536"
    server = f"{command} -d loomib0 -s {link['ADDR']} -B {{}}"
    client = f"{command} -d loomib1 -s {link['ADDR2']} -P {{}} 127.0.0.1"
    assert not findings_of(link, server, client)


@on("ib")
@pytest.mark.parametrize("over", ["ucx_rc", pytest.param("ucx_ud", marks=slow), "libfabric"])
def test_open_mpi(link, over):
    command = mpi.two_ranks(link.guest, mpi.ON_ONE_NODE[over], mpi.build(link.guest.scratch))
    done, findings = sanitize(link.guest, command, timeout=SECONDS)
    assert not findings, done.stderr
    assert sorted(done.stdout.splitlines()) == mpi.expected([1, 1])


@on("ib")
@slow
@pytest.mark.parametrize("test", ["tag_bw -s 65536", "ucp_put_lat", "ucp_get -s 8192"])
def test_ucx_perftest(link, test):
    command = mpi.two_ranks(link.guest, "-x UCX_TLS=rc", f"ucx_perftest -t {test} -n 100 -w 10")
    done, findings = sanitize(link.guest, command, timeout=SECONDS)
    assert not findings and "Final:" in done.stdout, done.stderr
