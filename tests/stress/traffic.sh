#!/bin/bash
# traffic.sh KIND FIRST_PORT [SERVER CLIENT]: keep the modules busy until killed, or for 10,000
# turns. The soak breaks things under it, so a turn may fail. It prints "done SECONDS" for each that
# works, and whatever shows damaged data. All output goes to /tmp/traffic-FIRST_PORT, and that of
# the turn under way to files that begin with that name. PATIENCE multiplies the waits,
# FIRST_LIMIT is the first turn's time in seconds, and INSIDE is a prefix for rping's client.
set -u
kind=$1 first_port=$2 server=${3-} client=${4-} log=/tmp/traffic-$2

# Stock programs can wait for ever for a link that has gone, so a turn has a time limit. A turn on a
# busy host may merely be slow, so the limit doubles each time that it is reached.
least=$((20 * ${PATIENCE-1}))
limit=${FIRST_LIMIT-$least}

listening() {
	case $kind in
	cm) grep -q listening "$log.server" ;;
	*) rdma resource show cm_id | grep -q "LISTEN.*:$port " ;;
	esac
}

# pair SERVER_WORDS CLIENT_WORDS. A server gets one client, and not before it listens. ucmatose
# hangs if only some of its connections are refused, and leaves its server of no use to the next.
# shellcheck disable=SC2086
pair() {
	local serving calling first
	timeout --foreground -s KILL $limit $1 >"$log.server" 2>&1 &
	serving=$!
	until listening; do
		kill -0 $serving 2>/dev/null || return
		sleep 0.2
	done
	timeout --foreground -s KILL $limit $2 >"$log.client" 2>&1 &
	calling=$!
	if wait -n -p first $serving $calling; then
		wait $((first == serving ? calling : serving))
	else
		# ucmatose would spin on its completion queue, at the cost of all other traffic.
		kill $serving $calling 2>/dev/null
		wait $serving $calling
		return 1
	fi
}

turn() {
	case $kind in
	stream)
		words="-a $server -p $port -C $((port % 4 == 3 ? 200 : 10)) -S $((port % 7 * 9000 + 64)) -V"
		# rping's status is 0 also if it is cut off, but it then says what it was waiting for.
		pair "rping -s $words" "${INSIDE-} rping -c -I $client $words" &&
			! grep -q "wait for" "$log.client"
		;;
	churn)
		words="-p $port -c 6"
		pair "ucmatose -b $server $words" "ucmatose -s $server -b $client $words"
		;;
	cm)
		peer=/sys/class/infiniband/$LOOM_IB_DEV2/ports/1
		pair cm-pingpong "cm-pingpong $LOOM_IB_DEV 0 $(cat "$peer/gids/0" "$peer/lid" | xargs)"
		;;
	service)
		sleep 1
		gid=$(cat "/sys/class/infiniband/$LOOM_IB_DEV/ports/1/gids/0")
		loom-sa register soak -d "$LOOM_IB_DEV" --port "$first_port" &&
			timeout --foreground -s KILL "$limit" service-demo soak ib "$gid" "$first_port"
		;;
	esac
}

for ((port = first_port; port < first_port + 10000; port++)); do
	: >"$log.server" 2>"$log.client"
	SECONDS=0
	if turn; then
		echo "done $SECONDS"
		limit=$least
	else
		echo "turn $port failed after $SECONDS s of $limit"
		((SECONDS < limit || limit >= 8 * least)) || limit=$((2 * limit))
	fi
	cat "$log.server" "$log.client"
done 2>&1 | tee "$log" | grep --text --line-buffered -iE '^done [0-9]+$|mismatch|damaged'
