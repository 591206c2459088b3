#!/bin/sh
# Print what tells a guest that is starved from one that is stuck, and where it is stuck.
set -u

show() {
	echo "--- $1"
	shift
	timeout -s KILL 60 "$@" 2>&1
}

# Twice, to show what still moves.
moving() {
	show "time and load" grep -s ^ /proc/uptime /proc/loadavg /proc/pressure/cpu
	show "threads" ps -L --ppid 2 --deselect -o pid,tid,stat,etimes,time,wchan:24,args
	show "counters" sh -c 'cd /sys/class/infiniband && grep -sv "^0$" */ports/*/*counters/*'
}

show "last turns" sh -c 'tail -n 25 /tmp/traffic-*'
moving
show "links" rdma link
show "addresses" ip -brief address
show "neighbours" ip neighbour
show "queue pairs" rdma -d resource show qp
show "connection ids" rdma resource show cm_id
show "sockets" ip -all netns exec ss -tani
show "sockets of the first namespace" ss -tani
for pid in $(pgrep -x 'rping|ucmatose|cm-pingpong|service-demo|loom-sa|opensm'); do
	show "stacks of $pid" grep -s ^ "/proc/$pid/comm" "/proc/$pid/task/"*/stack
done
show "blocked tasks" sh -c 'echo w >/proc/sysrq-trigger; dmesg | tail -n 150'
show "subnet manager" tail -n 20 /run/loom/opensm/log
moving
exit 0
