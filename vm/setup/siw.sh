# shellcheck shell=sh
# An iWARP link on eth0.
# Needs: ucma
if [ "$LOOM_STOCK" = 1 ]; then
	loom-insmod "$LOOM_STOCK_SIW"
else
	loom-insmod loom_siw
fi
# The provider maps two queues for each QP, and one for each CQ and SRQ. Linux's default of 65,530
# mappings would stop a process at a quarter of the QPs that a link allows.
echo 1048576 >/proc/sys/vm/max_map_count
addr=192.0.2.$LOOM_NODE addr6=2001:db8:1::$LOOM_NODE
loom-netdev 0 "$addr" "$addr6"
rdma link add siw0 type siw netdev eth0

echo "LOOM_SIW_DEV=siw0"
echo "LOOM_SIW_NETDEV=eth0"
echo "LOOM_SIW_ADDR=$addr"
echo "LOOM_SIW_ADDR6=$addr6"
if [ "$LOOM_NODES" = 2 ]; then
	echo "LOOM_SIW_PEER=192.0.2.$((3 - LOOM_NODE))"
	echo "LOOM_SIW_PEER6=2001:db8:1::$((3 - LOOM_NODE))"
fi
