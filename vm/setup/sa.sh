# shellcheck shell=sh
# An SA for ServiceRecords on the soft-RoCE link. The first guest runs it, and all guests ask it.
# Needs: roce
sa=${LOOM_ROCE_ADDR6%:*}:1
if [ "$LOOM_NODE" = 1 ]; then
	loom-sa serve --device "$LOOM_ROCE_DEV" --fault-file /run/loom/sa-fault \
		--daemon /run/loom-sa.pid >&2
fi
loom-insmod loom_sa
echo "$sa" >/sys/module/loom_sa/parameters/roce_sa

echo "LOOM_SA_ADDR=$sa"
