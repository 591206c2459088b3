# shellcheck shell=sh
# The interface over which the HCAs reach loom-fabric. It gets its name before a link can take it.
modprobe virtio_net
for netdev in /sys/class/net/eth*; do
	read -r address <"$netdev/address"
	[ "${address%:*}" != 52:54:00:00:ff ] || ip link set "${netdev##*/}" name trunk mtu 64000
done
echo 1 >/proc/sys/net/ipv6/conf/trunk/disable_ipv6
# The default queue drops what has waited for 5 ms, and InfiniBand loses nothing.
tc qdisc replace dev trunk root pfifo limit 4096
ip link set trunk arp off up
