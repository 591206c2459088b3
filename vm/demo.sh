#!/bin/sh
# What `make demo` runs on node1 of a cluster that has the links siw, sa and ib.
set -eu
# The same programs on every host.
PATH=$LOOM_PATH

heading() {
	printf '\n== %s\n' "$1"
}

show() {
	echo "\$ $*"
	"$@"
}

heading "Our modules, and the links that they serve"
show grep -o '^loom_[a-z]*' /proc/modules
show rdma link

heading "Register services with the SA on soft-RoCE"
for service in greeter:7471 archive:7472; do
	show loom-sa register "${service%:*}" -d "$LOOM_ROCE_DEV" --address "$LOOM_ROCE_ADDR" \
		--port "${service#*:}"
done
show loom-sa resolve greeter -d "$LOOM_ROCE_DEV"

heading "Resolve one by name and connect to it; inject an event and read it back"
show service-demo greeter roce "$LOOM_ROCE_ADDR" 7471

heading "The same through OpenSM, on the InfiniBand fabric"
show loom-sa register greeter -d "$LOOM_IB_DEV" --port 7471
show service-demo greeter ib "$(cat "/sys/class/infiniband/$LOOM_IB_DEV/ports/1/gids/0")" 7471

# rping prints a ping once it has compared the data. Its status says less: when all is done it can
# still fail, by closing its event channel under its own thread.
ping_three_times() {
	pings=$(show rping -c -a "$1" -C 3 -V -v 2>&1) || true
	echo "$pings"
	[ "$(echo "$pings" | grep -c '^ping data: ')" = 3 ]
	wait
}

heading "Move verified data over siw with the stock rping"
rping -s -a "$LOOM_SIW_ADDR" -C 3 -V >/dev/null 2>&1 &
loom-wait 7174
ping_three_times "$LOOM_SIW_ADDR"

# An installation does not have that program.
if command -v early-reuse >/dev/null; then
	heading "Catch a bug: a program changes its buffer too soon after a send"
	status=0
	show loom-sanitize early-reuse 2>&1 || status=$?
	[ $status = 122 ]
fi

if [ "$LOOM_NODES" != 1 ]; then
	heading "One subnet: find node2's service, and reach it although a packet is lost"
	on_node2() {
		SHELL='' ssh -n node2 "PATH=\$LOOM_PATH; $*"
	}
	on_node2 loom-sa register pinger -d "$LOOM_IB_DEV" --port 7174 >/dev/null
	on_node2 rping -s -a "$LOOM_IB_PEER" -C 3 -V >/dev/null 2>&1 &
	show loom-sa resolve pinger -d "$LOOM_IB_DEV"
	loom-wait node2:7174
	show loom-fault drop 1 write
	ping_three_times "$LOOM_IB_PEER"
	show ibnetdiscover -l
fi

if grep -qE '^(rdma_ucm|siw) ' /proc/modules; then
	echo "The stock rdma_ucm or siw was loaded, so this did not show ours." >&2
	exit 1
fi
heading "All steps passed"
