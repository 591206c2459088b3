#!/bin/sh
# traffic.sh KIND FIRST_PORT [SERVER CLIENT]: keep the modules busy until killed, or for 10,000
# turns. The soak breaks things under it, so a turn may fail. It prints "done" for each that works,
# and whatever shows damaged data. All output goes to /tmp/traffic-FIRST_PORT. PATIENCE multiplies
# the waits.
set -u
kind=$1 first_port=$2 server=${3-} client=${4-} patience=${PATIENCE-1}

# pair SERVER_WORDS CLIENT_WORDS. A client that came too early is refused, and tries again.
pair() {
	# shellcheck disable=SC2086
	timeout -s KILL $((90 * patience)) $1 &
	for _ in 1 2 3 4; do
		sleep 0.3
		# shellcheck disable=SC2086
		if timeout -s KILL $((20 * patience)) $2; then
			echo "done"
			break
		fi
	done
	pkill -KILL -P $!
	wait
}

turn() {
	case $kind in
	stream)
		words="-a $server -p $port -C $((port % 4 == 3 ? 200 : 10)) -S $((port % 7 * 9000 + 64)) -V"
		pair "rping -s $words" "${INSIDE-} rping -c -I $client $words"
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
		gid=$(cat "/sys/class/infiniband/$LOOM_IB_DEV/ports/1/gids/0")
		loom-sa register soak -d "$LOOM_IB_DEV" --port "$first_port" &&
			timeout -s KILL $((20 * patience)) service-demo soak ib "$gid" "$first_port" &&
			echo "done"
		sleep 1
		;;
	esac
}

for port in $(seq "$first_port" $((first_port + 9999))); do
	turn
done 2>&1 | tee "/tmp/traffic-$first_port" | grep --line-buffered -iE '^done$|mismatch|damaged'
