// SPDX-License-Identifier: GPL-2.0
/* The management agents of the HCAs, and the traps of every node. */
#include "../subnet/pma.h"
#include "link.h"
#include "management.h"
#include "wire.h"

#define TRAP_INTERVAL HZ

static bool send_trap(struct subnet_port *port)
{
	unsigned long flags = loomib_subnet_lock();
	struct loomib_packet packet;
	struct loom_span payload;
	struct smp smp;
	bool pending;

	pending = sma_next_trap(port, &smp);
	loomib_wire_smp(&packet, port->sm_lid, port->lid);
	loomib_subnet_unlock(flags);
	if (pending) {
		loom_span_of(&payload, &smp, sizeof(smp));
		loomib_lock();
		loomib_link_send(port, &packet, &payload);
		loomib_unlock();
	}
	return pending;
}

/* A trap is repeated until the subnet manager represses it. */
static void send_traps(struct work_struct *work)
{
	bool again = send_trap(&loomib_subnet.sw_ports[0]);
	unsigned int i;

	for (i = 0; i < loomib_subnet.link_count; i++)
		again |= send_trap(&loomib_subnet.hca_ports[i]);
	if (again)
		queue_delayed_work(ib_wq, &loomib_trap_work, TRAP_INTERVAL);
}

static int process_smp(struct subnet_port *arrival, const struct ib_mad *in, struct ib_mad *out)
{
	enum sma_verdict verdict;
	unsigned long flags;
	struct smp smp;

	/* ib_core's buffers are packed. */
	memcpy(&smp, in, sizeof(smp));
	flags = loomib_subnet_lock();
	verdict = sma_process(&loomib_subnet.net, arrival, &smp, loomib_subnet_now());
	loomib_subnet_unlock(flags);
	if (verdict != SMA_REPLY)
		return verdict == SMA_DROP ? IB_MAD_RESULT_CONSUMED : 0;
	memcpy(out, &smp, sizeof(smp));
	return IB_MAD_RESULT_REPLY;
}

static int process_counters(struct subnet_port *arrival, const struct ib_mad *in,
			    struct ib_mad *out)
{
	unsigned long flags;
	bool answered;

	memcpy(out, in, sizeof(*out));
	flags = loomib_subnet_lock();
	answered = pma_answer(arrival->node, (u8 *)out);
	loomib_subnet_unlock(flags);
	return answered ? IB_MAD_RESULT_REPLY : 0;
}

int loomib_management_process(struct subnet_port *arrival, const struct ib_mad *in,
			      struct ib_mad *out)
{
	switch (in->mad_hdr.mgmt_class) {
	case IB_MGMT_CLASS_SUBN_LID_ROUTED:
	case IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE:
		return process_smp(arrival, in, out);
	case IB_MGMT_CLASS_PERF_MGMT:
		return process_counters(arrival, in, out);
	default:
		return 0;
	}
}

void loomib_management_init(void)
{
	INIT_DELAYED_WORK(&loomib_trap_work, send_traps);
}

/* With every device gone and every link down, only the work itself can queue the work. */
void loomib_management_exit(void)
{
	cancel_delayed_work_sync(&loomib_trap_work);
}
