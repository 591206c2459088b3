# shellcheck shell=sh
# A soft-RoCE link on eth1, served by the stock rxe.
# Needs: ucma
modprobe -a rdma_rxe ib_umad
loom-netdev 1 roce 198.51.100 2001:db8:2 LOOM_ROCE
[ -e /sys/class/infiniband/rxe0 ] || rdma link add rxe0 type rxe netdev eth1
echo "LOOM_ROCE_DEV=rxe0"
