// SPDX-License-Identifier: GPL-2.0
/* The built-in switch: it hands a packet, or a whole run, straight to the port that it is for. */
#include <rdma/ib_mad.h>

#include "../subnet/pma.h"
#include "drop.h"
#include "switch.h"
#include "wire.h"

static_assert(sizeof(struct smp) == sizeof(struct ib_mad));

static void leave_for(struct subnet_port *to, const struct loomib_packet *packet,
		      struct loom_span *payload, u32 bytes)
{
	if (unlikely(!loomib_fits_link(to->peer, packet))) {
		subnet_count(to->peer, SUBNET_XMIT_DISCARDS, packet->count);
		loomib_link_drop_at(to->peer, packet);
		return;
	}
	loomib_count_crossing(to->peer, packet, bytes);
	loomib_above.receive(to, packet, payload);
}

static noinline void answer(struct subnet_port *self, const struct loomib_packet *request,
			    struct loom_span *payload)
{
	struct loomib_packet reply;
	struct subnet_port *to;
	struct loom_span span;
	u8 mad[PMA_MAD_BYTES];
	unsigned long flags;
	bool answered;
	u16 pkey;

	if (request->service != LOOMIB_UD || request->qpn != 1 || request->length != sizeof(mad)) {
		loomib_link_drop(request, LOOM_WHY_LID, "that is the LID of the switch");
		return;
	}
	loom_span_read(payload, mad, sizeof(mad));
	flags = loomib_subnet_lock();
	pkey = pma_admit(self, request->pkey, request->source.qkey);
	answered = pkey && pma_answer(self->node, mad);
	loomib_subnet_unlock(flags);
	if (!answered)
		return;

	loomib_wire_reply(&reply, request, pkey);
	loomib_count(self, SUBNET_XMIT_WORDS, &reply, loomib_packet_bytes(&reply));
	to = star_forward(&loomib_subnet, self, reply.dlid);
	loom_span_of(&span, mad, sizeof(mad));
	if (to && to != self)
		leave_for(to, &reply, &span, loomib_packet_bytes(&reply));
}

/* A packet never goes back out where it came in. */
static noinline void replicate(struct subnet_port *arrival, const struct loomib_packet *packet,
			       const struct loom_span *payload, u32 bytes)
{
	unsigned int link;

	for (link = 1; link <= loomib_subnet.sw.port_count; link++) {
		struct subnet_port *exit = &loomib_subnet.sw_ports[link];
		struct loom_span copy = *payload;

		if (exit != arrival && subnet_replicates(exit, packet->dlid) &&
		    subnet_link_carries(exit, false))
			leave_for(exit->peer, packet, &copy, bytes);
	}
}

static __cold void drop_unrouted(struct subnet_port *arrival, const struct loomib_packet *packet)
{
	const struct subnet_port *port = loomib_subnet.hca_ports;

	subnet_count(arrival, SUBNET_RELAY_ERRORS, packet->count);
	/* By the LIDs and not by the table, from which the manager soon takes a dead cable. */
	for (; port < loomib_subnet.hca_ports + loomib_subnet.link_count; port++) {
		if (subnet_owns_lid(port, packet->dlid) && !subnet_link_carries(port->peer, false)) {
			loomib_link_drop_at(port->peer, packet);
			return;
		}
	}
	loomib_link_drop(packet, LOOM_WHY_NO_ROUTE, "the switch has no route to that LID");
}

void loomib_switch_forward(struct subnet_port *arrival, const struct loomib_packet *packet,
			   struct loom_span *payload, u32 bytes)
{
	struct subnet_port *self = &loomib_subnet.sw_ports[0], *to;

	if (unlikely(!subnet_takes(arrival, false))) {
		loomib_link_drop_at(arrival, packet);
		return;
	}
	loomib_count(arrival, SUBNET_RCV_WORDS, packet, bytes);
	if (subnet_is_multicast(packet->dlid)) {
		replicate(arrival, packet, payload, bytes);
		return;
	}
	to = star_forward(&loomib_subnet, self, packet->dlid);
	if (unlikely(!to)) {
		drop_unrouted(arrival, packet);
	} else if (unlikely(to == self)) {
		loomib_count(self, SUBNET_RCV_WORDS, packet, bytes);
		answer(self, packet, payload);
	} else {
		leave_for(to, packet, payload, bytes);
	}
}

void loomib_switch_carry_smp(struct subnet_port *from, const struct loomib_packet *sent,
			     struct loom_span *payload)
{
	struct smp_lids lids = { .source = sent->slid, .destination = sent->dlid };
	struct subnet_port *self = &loomib_subnet.sw_ports[0], *to;
	u32 bytes = loomib_packet_bytes(sent);
	struct loomib_packet packet;
	struct loom_span carried;
	unsigned long flags;
	struct smp smp;

	loom_span_read(payload, &smp, sizeof(smp));
	flags = loomib_subnet_lock();
	to = star_carry_smp(&loomib_subnet, from, &smp, &lids, loomib_subnet_now());
	loomib_subnet_unlock(flags);
	if (!to)
		return;

	loomib_wire_smp(&packet, lids.destination, lids.source);
	/* In two legs, as the switch's answer comes back to the sender. */
	if (from != self)
		loomib_count_crossing(from, &packet, bytes);
	loomib_count(self, SUBNET_RCV_WORDS, &packet, bytes);
	loomib_count(self, SUBNET_XMIT_WORDS, &packet, bytes);
	loomib_count_crossing(to->peer, &packet, bytes);
	loom_span_of(&carried, &smp, sizeof(smp));
	loomib_above.receive(to, &packet, &carried);
}
