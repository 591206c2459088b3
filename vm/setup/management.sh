# shellcheck shell=sh
# In a cluster of several nodes: the cables' driver, and on eth2 the network that the nodes' plain
# names lead to. It has no RDMA link.
modprobe virtio_net
echo 1 >/proc/sys/net/ipv6/conf/eth2/disable_ipv6
ip -batch - <<END
link set eth2 up
address add 198.19.0.$LOOM_NODE/24 dev eth2
END
while read -r node; do echo "198.19.0.${node#node} $node"; done <"$LOOM_HOSTFILE" >>/run/loom/hosts
