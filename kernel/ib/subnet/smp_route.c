// SPDX-License-Identifier: GPL-2.0
/*
 * The switch's part in routing SMPs. ib_core does the first and the last hop of
 * a directed route, for the HCAs.
 */
#include "smp.h"

/* One SMP inside the switch. */
struct passage {
	struct subnet *net;
	struct subnet_port *arrival;
	struct smp *smp;
	struct smp_lids *lids;
	u64 now;
};

static struct subnet_port *leave_by_lid(struct passage *p, u16 dlid)
{
	struct subnet_port *self = &p->net->sw_ports[0];
	struct subnet_port *to = subnet_forward(p->net, self, dlid, true);

	p->lids->source = self->lid;
	p->lids->destination = dlid;
	/* No subnet manager runs on the switch. */
	return to == self ? NULL : to;
}

static struct subnet_port *leave_by_port(struct passage *p, u8 number)
{
	struct subnet_port *exit = subnet_port(&p->net->sw, number);

	p->lids->source = SUBNET_PERMISSIVE_LID;
	p->lids->destination = SUBNET_PERMISSIVE_LID;
	return exit && exit->peer && subnet_link_carries(exit, true) ? exit->peer : NULL;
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
	if (dlid != SUBNET_PERMISSIVE_LID && !subnet_owns_lid(&p->net->sw_ports[0], dlid))
		return leave_by_lid(p, dlid);
	return answer(p) ? hop_back(p) : NULL;
}

static struct subnet_port *pass_switch(struct passage *p)
{
	struct smp *smp = p->smp;

	if (smp->mgmt_class == SMP_CLASS_LID_ROUTED)
		return answer(p) ? leave_by_lid(p, p->lids->source) : NULL;
	if (smp->mgmt_class != SMP_CLASS_DIRECTED || smp->hop_count >= SMP_MAX_HOPS)
		return NULL;
	return be16_to_cpu(smp->status) & SMP_RETURNING ? hop_back(p) : hop_on(p);
}

struct subnet_port *smp_transmit(struct subnet *net, struct subnet_port *from, struct smp *smp,
				 struct smp_lids *lids, u64 now)
{
	struct passage p = { net, from->peer, smp, lids, now };
	struct subnet_port *to;

	if (lids->destination == SUBNET_PERMISSIVE_LID) {
		lids->source = SUBNET_PERMISSIVE_LID;
		return from->peer && subnet_link_carries(from, true) ? pass_switch(&p) : NULL;
	}
	to = subnet_forward(net, from, lids->destination, true);
	if (!to || !to->node->is_switch)
		return to;
	return from->peer ? pass_switch(&p) : NULL;
}
