# shellcheck shell=sh
# An iWARP link on eth0.
# Needs: ucma
if [ "$LOOM_STOCK" = 1 ]; then
	loom-insmod "$LOOM_STOCK_SIW"
else
	loom-insmod loom_siw
	loom-why on loom_siw
fi
loom-netdev 0 siw 192.0.2 2001:db8:1 LOOM_SIW
rdma link add siw0 type siw netdev eth0
echo "LOOM_SIW_DEV=siw0"
