// SPDX-License-Identifier: GPL-2.0
/* Joins the subnet's plain data to the kernel: its lock, port events, traps and MADs. */
#include <linux/ktime.h>

#include "qp.h"
#include "smp.h"

#define TRAP_INTERVAL HZ

static_assert(sizeof(struct smp) == sizeof(struct ib_mad));

struct subnet fab_subnet;
struct fab_hca fab_hcas[SUBNET_MAX_HCAS];
struct workqueue_struct *fab_workqueue, *fab_user_workqueue;

static DEFINE_SPINLOCK(subnet_lock);

static void send_traps(struct work_struct *work);
static DECLARE_DELAYED_WORK(trap_work, send_traps);

static u64 now(void)
{
	return ktime_get_seconds() + 1;
}

static void announce(struct subnet_port *port)
{
	static const enum ib_event_type types[SUBNET_EVENTS] = {
		[SUBNET_EVENT_LOST] = IB_EVENT_PORT_ERR,
		[SUBNET_EVENT_LID] = IB_EVENT_LID_CHANGE,
		[SUBNET_EVENT_GID] = IB_EVENT_GID_CHANGE,
		[SUBNET_EVENT_PKEY] = IB_EVENT_PKEY_CHANGE,
		[SUBNET_EVENT_SM] = IB_EVENT_SM_CHANGE,
		[SUBNET_EVENT_REREGISTER] = IB_EVENT_CLIENT_REREGISTER,
		[SUBNET_EVENT_ACTIVE] = IB_EVENT_PORT_ACTIVE,
	};
	struct ib_event event = {
		.device = fab_hca_at(port)->ibdev,
		.element.port_num = port->number,
	};
	unsigned long pending = port->events;
	unsigned int i;

	port->events = 0;
	if (!event.device)
		return;
	for_each_set_bit(i, &pending, SUBNET_EVENTS) {
		event.event = types[i];
		ib_dispatch_event(&event);
	}
}

unsigned long fab_lock(void)
	__acquires(&subnet_lock)
{
	unsigned long flags;

	spin_lock_irqsave(&subnet_lock, flags);
	return flags;
}

void fab_unlock(unsigned long flags)
	__releases(&subnet_lock)
{
	unsigned int i;

	for (i = 0; fab_subnet.has_events && i < fab_subnet.sw.port_count; i++)
		announce(&fab_subnet.hca_ports[i]);
	if (fab_subnet.has_traps)
		mod_delayed_work(fab_workqueue, &trap_work, 0);
	fab_subnet.has_events = false;
	fab_subnet.has_traps = false;
	spin_unlock_irqrestore(&subnet_lock, flags);
}

void fab_count_violation(u16 *counter)
{
	unsigned long flags = fab_lock();

	if (*counter != U16_MAX)
		++*counter;
	fab_unlock(flags);
}

void fab_send_smp(struct subnet_port *from, struct smp *smp, struct smp_lids *lids)
{
	u16 dlid = lids->destination;
	struct subnet_port *to;
	unsigned long flags;
	bool looped;

	flags = fab_lock();
	looped = subnet_owns_lid(from, dlid);
	to = smp_transmit(&fab_subnet, from, smp, lids, now());
	fab_unlock(flags);
	if (!to)
		return;
	if (!looped) {
		/* In two legs, as the switch's answer comes back to the sender. */
		fab_count(from, &fab_subnet.sw_ports[0], 1, FAB_DATAGRAM_HEADERS + sizeof(*smp));
		fab_count(&fab_subnet.sw_ports[0], to, 1, FAB_DATAGRAM_HEADERS + sizeof(*smp));
	}
	fab_deliver_smp(to, smp, lids->source, lids->destination);
}

static bool send_trap(struct subnet_port *port)
{
	unsigned long flags = fab_lock();
	struct smp_lids lids = { .source = port->lid, .destination = port->sm_lid };
	struct smp smp;
	bool pending;

	pending = sma_next_trap(port, &smp);
	fab_unlock(flags);
	if (pending)
		fab_send_smp(port, &smp, &lids);
	return pending;
}

/* A trap is repeated until the subnet manager represses it. */
static void send_traps(struct work_struct *work)
{
	bool again = send_trap(&fab_subnet.sw_ports[0]);
	unsigned int i;

	for (i = 0; i < fab_subnet.sw.port_count; i++)
		again |= send_trap(&fab_subnet.hca_ports[i]);
	if (again)
		queue_delayed_work(fab_workqueue, &trap_work, TRAP_INTERVAL);
}

static int process_smp(struct subnet_port *arrival, const struct ib_mad *in, struct ib_mad *out)
{
	enum sma_verdict verdict;
	unsigned long flags;
	struct smp smp;

	/* ib_core's buffers are packed. */
	memcpy(&smp, in, sizeof(smp));
	flags = fab_lock();
	verdict = sma_process(&fab_subnet, arrival, &smp, now());
	fab_unlock(flags);
	if (verdict != SMA_REPLY)
		return verdict == SMA_DROP ? IB_MAD_RESULT_CONSUMED : 0;
	memcpy(out, &smp, sizeof(smp));
	return IB_MAD_RESULT_REPLY;
}

int fab_process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		    const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		    size_t *out_size, u16 *out_pkey_index)
{
	struct subnet_node *node = fab_hca_of(ibdev)->node;

	switch (in->mad_hdr.mgmt_class) {
	case IB_MGMT_CLASS_SUBN_LID_ROUTED:
	case IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE:
		return IB_MAD_RESULT_SUCCESS | process_smp(subnet_port(node, port), in, out);
	case IB_MGMT_CLASS_PERF_MGMT:
		memcpy(out, in, sizeof(*out));
		return IB_MAD_RESULT_SUCCESS | (fab_answer_pma(node, out) ? IB_MAD_RESULT_REPLY : 0);
	default:
		return IB_MAD_RESULT_SUCCESS;
	}
}

int fab_init(u16 id, unsigned int hcas, unsigned int ports)
{
	unsigned int i;

	/* Block devices may run over the fabric, so it must work when memory is short. */
	fab_workqueue = alloc_workqueue("loom_ib", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!fab_workqueue)
		return -ENOMEM;
	fab_user_workqueue = alloc_workqueue("loom_ib_user", WQ_UNBOUND,
					     min_t(int, num_possible_cpus(), WQ_MAX_ACTIVE));
	if (!fab_user_workqueue) {
		destroy_workqueue(fab_workqueue);
		return -ENOMEM;
	}

	subnet_init(&fab_subnet, id, hcas, ports);
	for (i = 0; i < hcas; i++) {
		struct fab_hca *hca = &fab_hcas[i];

		hca->node = &fab_subnet.hcas[i];
		loom_mr_table_init(&hca->regions, false);
		loom_fault_init(&hca->fault, &fab_fault_ops);
		xa_init_flags(&hca->qps, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
		mutex_init(&hca->group_mutex);
		INIT_LIST_HEAD(&hca->attachments);
	}
	return 0;
}

/* With every device gone, only the trap work itself can queue the trap work. */
void fab_exit(void)
{
	unsigned int i;

	cancel_delayed_work_sync(&trap_work);
	destroy_workqueue(fab_user_workqueue);
	destroy_workqueue(fab_workqueue);
	for (i = 0; i < fab_subnet.hca_count; i++) {
		loom_mr_table_destroy(&fab_hcas[i].regions);
		xa_destroy(&fab_hcas[i].qps);
	}
}
