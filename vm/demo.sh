#!/bin/sh
# What `make demo` runs in a guest that has the links siw, sa and ib.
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

heading "Move verified data over siw with the stock rping"
rping -s -a "$LOOM_SIW_ADDR" -C 3 -V >/dev/null 2>&1 &
for _ in $(seq 100); do
	! rdma resource show cm_id link "$LOOM_SIW_DEV" | grep -q LISTEN || break
	sleep 0.1
done
# rping prints a ping once it has compared the data. Its status says less: when all is done it can
# still fail, by closing its event channel under its own thread.
pings=$(show rping -c -a "$LOOM_SIW_ADDR" -C 3 -V -v 2>&1) || true
echo "$pings"
[ "$(echo "$pings" | grep -c '^ping data: ')" = 3 ]
wait

if grep -qE '^(rdma_ucm|siw) ' /proc/modules; then
	echo "The stock rdma_ucm or siw was loaded, so this did not show ours." >&2
	exit 1
fi
heading "All steps passed"
