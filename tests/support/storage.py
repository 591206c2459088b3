"""Scripts that set up the kernel's NVMe and NFS ends, at $ADDRESS and $PORT."""

EXPORT, MOUNT = "/run/nfs-export", "/run/nfs-mount"
NQN = "nqn.2014-08.org.example:loom"
HOST_ID = "6c6f6f6d-0000-4000-8000-000000000001"
MIB = 64

NVME_TARGET = f"""
modprobe -a nvmet-rdma nvme-rdma
mountpoint -q /sys/kernel/config || mount -t configfs config /sys/kernel/config
truncate -s {MIB}M /dev/shm/nvme-disk
cd /sys/kernel/config/nvmet
mkdir subsystems/{NQN} subsystems/{NQN}/namespaces/1 ports/1
echo 1 >subsystems/{NQN}/attr_allow_any_host
printf /dev/shm/nvme-disk >subsystems/{NQN}/namespaces/1/device_path
echo 1 >subsystems/{NQN}/namespaces/1/buffered_io
echo 1 >subsystems/{NQN}/namespaces/1/enable
echo rdma >ports/1/addr_trtype
echo ipv4 >ports/1/addr_adrfam
echo "$ADDRESS" >ports/1/addr_traddr
echo "$PORT" >ports/1/addr_trsvcid
ln -s "$PWD/subsystems/{NQN}" ports/1/subsystems/
"""

NVME_CONNECT = f"""
nvme connect --transport rdma --traddr "$ADDRESS" --trsvcid "$PORT" --nqn {NQN} \
    --hostnqn nqn.2014-08.org.nvmexpress:uuid:{HOST_ID} --hostid {HOST_ID} \
    --nr-io-queues 2 --queue-size 32 --keep-alive-tmo 120
until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
"""

# Here $ADDRESS is that of the client.
NFS_SERVE = f"""
modprobe -a nfsd rpcrdma nfsv4
mkdir -p {EXPORT} {MOUNT} /var/lib/nfs
mount -t tmpfs export {EXPORT}
mount -t tmpfs state /var/lib/nfs
mkdir /var/lib/nfs/v4recovery
touch /var/lib/nfs/etab
mount -t nfsd nfsd /proc/fs/nfsd
exportfs -i -o rw,fsid=0,insecure,no_root_squash,no_subtree_check "$ADDRESS:{EXPORT}"
rpc.nfsd --no-nfs-version 3 --no-udp --grace-time 10 --rdma=20049 2
# A kernel with no way to track clients refuses this, and its clients wait.
echo Y >/proc/fs/nfsd/v4_end_grace || true
"""
