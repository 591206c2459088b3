// SPDX-License-Identifier: GPL-2.0
/* The built-in switch: it hands a packet, or a whole run, straight to the port that it is for. */
#include "counters.h"
#include "switch.h"

static_assert(sizeof(struct smp) == sizeof(struct ib_mad));

static struct loomib_packet mad_packet(u16 dlid, u16 slid)
{
	return (struct loomib_packet){
		.dlid = dlid,
		.slid = slid,
		.service = LOOMIB_UD,
		.migrated = true,
		.kind = LOOMIB_SEND,
		.flags = LOOMIB_ONLY,
		.count = 1,
		.stride = sizeof(struct ib_mad),
		.length = sizeof(struct ib_mad),
	};
}

static void leave_for(struct subnet_port *to, const struct loomib_packet *packet,
		      struct loom_span *payload, u32 bytes)
{
	if (unlikely(!loomib_fits_link(to->peer, packet))) {
		atomic64_add(packet->count, &loomib_traffic_to(to)->discards);
		return;
	}
	loomib_count_sent(loomib_traffic_to(to), packet, bytes);
	loomib_above.receive(to, packet, payload);
}

/* The switch's QP1 has a performance management agent, and refuses every other class. */
static noinline void answer(struct subnet_port *self, const struct loomib_packet *request,
			    struct loom_span *payload)
{
	struct loomib_packet reply = mad_packet(request->slid, request->dlid);
	int pkey_index = subnet_find_pkey(self, request->pkey);
	struct subnet_port *to;
	struct loom_span span;
	struct ib_mad mad;

	if (request->service != LOOMIB_UD || request->qpn != 1 || request->length != sizeof(mad))
		return;
	if (pkey_index < 0 || request->source.qkey != IB_QP1_QKEY) {
		loomib_count_violation(pkey_index < 0 ? &self->pkey_violations :
							&self->qkey_violations);
		return;
	}
	loom_span_read(payload, &mad, sizeof(mad));
	if (!loomib_answer_pma(self->node, &mad))
		return;

	reply.pkey = READ_ONCE(self->pkeys[pkey_index]);
	reply.sl = request->sl;
	reply.qpn = request->source.qpn;
	reply.source.qpn = 1;
	reply.source.qkey = IB_QP1_QKEY;
	loomib_count_sent(loomib_traffic_from(self), &reply, loomib_packet_bytes(&reply));
	to = subnet_forward(&loomib_subnet, self, reply.dlid, false);
	loom_span_of(&span, &mad, sizeof(mad));
	if (to && to != self)
		leave_for(to, &reply, &span, loomib_packet_bytes(&reply));
}

/* A packet never goes back out where it came in. */
static noinline void replicate(struct subnet_port *arrival, const struct loomib_packet *packet,
			       const struct loom_span *payload, u32 bytes)
{
	unsigned int link;

	for (link = 1; link <= loomib_subnet.sw.port_count; link++) {
		struct subnet_port *to = subnet_replicate(&loomib_subnet, packet->dlid, link);
		struct loom_span copy = *payload;

		if (to && link != arrival->number)
			leave_for(to, packet, &copy, bytes);
	}
}

void loomib_switch_forward(struct subnet_port *arrival, const struct loomib_packet *packet,
			   struct loom_span *payload, u32 bytes)
{
	struct subnet_port *self = &loomib_subnet.sw_ports[0], *to;

	if (subnet_is_multicast(packet->dlid)) {
		replicate(arrival, packet, payload, bytes);
		return;
	}
	to = subnet_forward(&loomib_subnet, self, packet->dlid, false);
	if (unlikely(!to)) {
		atomic64_add(packet->count, &loomib_traffic_from(arrival)->relay_errors);
	} else if (unlikely(to == self)) {
		loomib_count_sent(loomib_traffic_to(self), packet, bytes);
		answer(self, packet, payload);
	} else {
		leave_for(to, packet, payload, bytes);
	}
}

void loomib_switch_carry_smp(struct subnet_port *from, struct smp *smp, struct smp_lids *lids)
{
	struct subnet_port *self = &loomib_subnet.sw_ports[0], *to;
	struct loomib_packet packet;
	struct loom_span payload;
	unsigned long flags;
	bool looped;
	u32 bytes;

	flags = loomib_subnet_lock();
	looped = subnet_owns_lid(from, lids->destination);
	to = smp_transmit(&loomib_subnet, from, smp, lids, loomib_subnet_now());
	loomib_subnet_unlock(flags);
	if (!to)
		return;

	packet = mad_packet(lids->destination, lids->source);
	packet.management = true;
	bytes = loomib_packet_bytes(&packet);
	if (!looped) {
		/* In two legs, as the switch's answer comes back to the sender. */
		loomib_count_sent(loomib_traffic_from(from), &packet, bytes);
		loomib_count_sent(loomib_traffic_to(self), &packet, bytes);
		loomib_count_sent(loomib_traffic_from(self), &packet, bytes);
		loomib_count_sent(loomib_traffic_to(to), &packet, bytes);
	}
	loom_span_of(&payload, smp, sizeof(*smp));
	loomib_above.receive(to, &packet, &payload);
}
