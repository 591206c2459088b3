# shellcheck shell=sh
# A soft-RoCE link on eth1, served by the stock rxe.
# Needs: ucma
modprobe -a rdma_rxe ib_umad
loom-netdev 1 roce 198.51.100 2001:db8:2 LOOM_ROCE
[ -e /sys/class/infiniband/rxe0 ] || rdma link add rxe0 type rxe netdev eth1
# UCX reads a datagram's IP version from the completion's SL, which only hardware fills in. With
# its check of the destination, it would drop each one that came over IPv4.
mkdir -p /etc/ucx
settings=$(cat /etc/ucx/ucx.conf 2>/dev/null || true)
rm -f /etc/ucx/ucx.conf
printf 'UCX_UD_VERBS_ETH_DGID_CHECK=n\n%s\n' "$settings" >/etc/ucx/ucx.conf
echo "LOOM_ROCE_DEV=rxe0"
