// SPDX-License-Identifier: GPL-2.0
/* The management agents of the HCAs, and the traps of every node. */
#include "../engine.h"
#include "counters.h"
#include "management.h"
#include "switch.h"

#define TRAP_INTERVAL HZ

static bool send_trap(struct subnet_port *port)
{
	unsigned long flags = loomib_subnet_lock();
	struct smp_lids lids = { .source = port->lid, .destination = port->sm_lid };
	struct smp smp;
	bool pending;

	pending = sma_next_trap(port, &smp);
	loomib_subnet_unlock(flags);
	if (pending) {
		loomib_lock();
		loomib_switch_carry_smp(port, &smp, &lids);
		loomib_unlock();
	}
	return pending;
}

/* A trap is repeated until the subnet manager represses it. */
void loomib_management_send_traps(struct work_struct *work)
{
	bool again = send_trap(&loomib_subnet.sw_ports[0]);
	unsigned int i;

	for (i = 0; i < loomib_subnet.sw.port_count; i++)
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
	verdict = sma_process(&loomib_subnet, arrival, &smp, loomib_subnet_now());
	loomib_subnet_unlock(flags);
	if (verdict != SMA_REPLY)
		return verdict == SMA_DROP ? IB_MAD_RESULT_CONSUMED : 0;
	memcpy(out, &smp, sizeof(smp));
	return IB_MAD_RESULT_REPLY;
}

int loomib_management_process(struct subnet_port *arrival, const struct ib_mad *in,
			      struct ib_mad *out)
{
	switch (in->mad_hdr.mgmt_class) {
	case IB_MGMT_CLASS_SUBN_LID_ROUTED:
	case IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE:
		return process_smp(arrival, in, out);
	case IB_MGMT_CLASS_PERF_MGMT:
		memcpy(out, in, sizeof(*out));
		return loomib_answer_pma(arrival->node, out) ? IB_MAD_RESULT_REPLY : 0;
	default:
		return 0;
	}
}
