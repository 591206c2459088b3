// SPDX-License-Identifier: GPL-2.0
/*
 * A node's part in routing SMPs. For an HCA that has a host, ib_core does the
 * first and the last hop of a directed route.
 */
#include "forward.h"
#include "smp.h"

/* One SMP inside a node. */
struct passage {
	struct subnet *net;
	struct subnet_port *arrival;
	struct smp *smp;
	struct smp_lids *lids;
	u64 now;
};

static struct subnet_port *leave_by_lid(struct passage *p, u16 dlid)
{
	p->lids->source = subnet_end_port(p->arrival)->lid;
	p->lids->destination = dlid;
	return subnet_way_back(p->arrival, dlid);
}

static struct subnet_port *leave_by_port(struct passage *p, u8 number)
{
	p->lids->source = SUBNET_PERMISSIVE_LID;
	p->lids->destination = SUBNET_PERMISSIVE_LID;
	return number ? subnet_port(p->arrival->node, number) : NULL;
}

static bool answer(struct passage *p)
{
	return sma_process(p->net, p->arrival, p->smp, p->now) == SMA_REPLY;
}

static struct subnet_port *hop_back(struct passage *p)
{
	struct smp *smp = p->smp;

	if (!smp->hop_pointer || smp->hop_pointer > smp->hop_count + 1)
		return NULL;
	if (--smp->hop_pointer)
		return leave_by_port(p, smp->return_path[smp->hop_pointer]);
	/* The directed part began here, so the rest of the way is by LID. */
	return leave_by_lid(p, be16_to_cpu(smp->dr_slid));
}

static struct subnet_port *hop_on(struct passage *p)
{
	struct smp *smp = p->smp;
	u16 dlid = be16_to_cpu(smp->dr_dlid);

	if (smp->hop_pointer > smp->hop_count)
		return NULL;
	if (smp->hop_pointer)
		smp->return_path[smp->hop_pointer] = p->arrival->number;
	if (++smp->hop_pointer <= smp->hop_count)
		return leave_by_port(p, smp->initial_path[smp->hop_pointer]);

	/* The directed part ends here. */
	if (dlid != SUBNET_PERMISSIVE_LID && !subnet_owns_lid(subnet_end_port(p->arrival), dlid))
		return p->arrival->node->is_switch ? leave_by_lid(p, dlid) : NULL;
	return answer(p) ? hop_back(p) : NULL;
}

struct subnet_port *smp_pass(struct subnet *net, struct subnet_port *arrival, struct smp *smp,
			     struct smp_lids *lids, u64 now)
{
	bool returning = be16_to_cpu(smp->status) & SMP_RETURNING;
	struct passage p = { net, arrival, smp, lids, now };
	bool is_switch = arrival->node->is_switch;

	if (lids->destination == SUBNET_PERMISSIVE_LID)
		lids->source = SUBNET_PERMISSIVE_LID;
	else if (!subnet_owns_lid(subnet_end_port(arrival), lids->destination))
		return is_switch ? subnet_relay(arrival, lids->destination) : NULL;

	if (smp->mgmt_class == SMP_CLASS_LID_ROUTED)
		return answer(&p) ? leave_by_lid(&p, lids->source) : NULL;
	if (smp->mgmt_class != SMP_CLASS_DIRECTED || smp->hop_count >= SMP_MAX_HOPS)
		return NULL;
	/* An HCA passes nothing on. */
	if (!is_switch && (returning || smp->hop_pointer != smp->hop_count))
		return NULL;
	return returning ? hop_back(&p) : hop_on(&p);
}
