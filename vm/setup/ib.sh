# shellcheck shell=sh
# Two HCAs of two ports each on the software fabric, OpenSM on the first port, and IPoIB on port 1
# of both. Each guest has a fabric of its own.
# Needs: ucma
modprobe -a ib_umad ib_ipoib
loom-insmod loom_ib hcas=2 ports=2 id=$((LOOM_NODE - 1))
[ -d /sys/kernel/config/loom_ib ] || mount -t configfs configfs /sys/kernel/config
# After a reload, the OpenSM that this names has gone.
[ ! -e /run/loom/opensm/pid ] || rm /run/loom/opensm/pid
loom-sm start >&2

second=$((2 * LOOM_NODE)) first=$((2 * LOOM_NODE - 1))
[ -e /run/loom/named-ib ] || while read -r node; do
	echo "203.0.113.$((2 * ${node#node} - 1)) $node-ib"
done <"$LOOM_HOSTFILE" >>/run/loom/hosts
: >/run/loom/named-ib

# Both addresses are this guest's own. With these settings, whatever is bound to one interface
# reaches the other over the fabric.
echo 0 >/proc/sys/net/ipv6/conf/ib0/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/ib2/accept_dad
for netdev in ib0 ib2; do
	echo 1 >/proc/sys/net/ipv4/conf/$netdev/accept_local
	echo 1 >/proc/sys/net/ipv4/conf/$netdev/arp_ignore
done
ip -batch - <<END
link set ib0 up
link set ib2 up
address add 203.0.113.$first/24 dev ib0
address add 203.0.113.$second/24 dev ib2
address add 2001:db8:3::$first/64 dev ib0 nodad
address add 2001:db8:3::$second/64 dev ib2 nodad
END

# The carrier comes once the SA has let the interface join its broadcast group.
for netdev in ib0 ib2; do
	tries=300
	until [ "$(cat /sys/class/net/$netdev/carrier)" = 1 ]; do
		[ $((tries -= 1)) -gt 0 ] || { echo "$netdev has no carrier" >&2; exit 1; }
		sleep 0.2
	done
done

echo "LOOM_IB_DEV=loomib0"
echo "LOOM_IB_NETDEV=ib0"
echo "LOOM_IB_ADDR=203.0.113.$first"
echo "LOOM_IB_ADDR6=2001:db8:3::$first"
echo "LOOM_IB_DEV2=loomib1"
echo "LOOM_IB_NETDEV2=ib2"
echo "LOOM_IB_ADDR2=203.0.113.$second"
echo "LOOM_IB_ADDR6_2=2001:db8:3::$second"
