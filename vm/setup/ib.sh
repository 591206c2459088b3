# shellcheck shell=sh
# The node's HCAs, with IPoIB on the first port of each that has a link. With a trunk, loom-fabric
# says what HCAs there are, and OpenSM runs on node1. Without one the guest has a subnet of its own.
# Needs: ucma
modprobe -a ib_umad ib_ipoib
if [ -e /sys/class/net/trunk ]; then
	loom-insmod loom_ib trunk=trunk id=$((LOOM_NODE - 1))
	manager=1
else
	loom-insmod loom_ib hcas=2 ports=2 id=$((LOOM_NODE - 1))
	manager=$LOOM_NODE
fi
loom-why on loom_ib
[ -d /sys/kernel/config/loom_ib ] || mount -t configfs configfs /sys/kernel/config
# After a reload, the OpenSM that this names has gone.
[ ! -e /run/loom/opensm/pid ] || rm /run/loom/opensm/pid
[ "$LOOM_NODE" != "$manager" ] || loom-sm start >&2

[ -e /run/loom/named-ib ] || while read -r node; do
	echo "203.0.113.$((2 * ${node#node} - 1)) $node-ib"
done <"$LOOM_HOSTFILE" >>/run/loom/hosts
: >/run/loom/named-ib

# IPoIB numbers its interfaces through the ports of all HCAs.
count=0 host=$((2 * LOOM_NODE - 1)) suffix=
for hca in /sys/class/infiniband/loomib*; do
	netdev=ib$count is_linked=
	for port in "$hca"/ports/*; do
		read -r state _ <"$port/state"
		[ -n "$is_linked" ] || [ "$state" = 1: ] || netdev=ib$count is_linked=1
		count=$((count + 1))
	done
	# With these, whatever is bound to one of the guest's interfaces reaches the other by the switch.
	echo 0 >/proc/sys/net/ipv6/conf/$netdev/accept_dad
	echo 1 >/proc/sys/net/ipv4/conf/$netdev/accept_local
	echo 1 >/proc/sys/net/ipv4/conf/$netdev/arp_ignore
	ip -batch - <<-END
		link set $netdev up
		address add 203.0.113.$host/24 dev $netdev
		address add 2001:db8:3::$host/64 dev $netdev nodad
	END
	echo "LOOM_IB_DEV$suffix=${hca##*/}"
	echo "LOOM_IB_NETDEV$suffix=$netdev"
	echo "LOOM_IB_ADDR$suffix=203.0.113.$host"
	echo "LOOM_IB_ADDR6${suffix:+_}$suffix=2001:db8:3::$host"
	host=$((host + 1)) suffix=2
done

if [ ! -e /sys/class/net/trunk ]; then
	loom-sm ready >&2
elif [ "$LOOM_NODES" != 1 ]; then
	peer=$((2 * (LOOM_NODE % LOOM_NODES) + 1))
	echo "LOOM_IB_PEER=203.0.113.$peer"
	echo "LOOM_IB_PEER6=2001:db8:3::$peer"
fi
