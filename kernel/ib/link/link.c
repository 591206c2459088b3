// SPDX-License-Identifier: GPL-2.0
/* The way out of an HCA's port. */
#include "drop.h"
#include "link.h"
#include "outflow.h"
#include "switch.h"
#include "tap.h"

static noinline void send_smp(struct subnet_port *from, const struct loomib_packet *packet,
			      struct loom_span *payload)
{
	if (packet->length != sizeof(struct smp))
		return;
	if (!from->node->is_switch && subnet_owns_lid(from, packet->dlid)) {
		loomib_above.receive(from, packet, payload);
	} else if (!loomib_has_trunk()) {
		loomib_switch_carry_smp(from, packet, payload);
	} else if (subnet_sends(from, true)) {
		loomib_count(from, SUBNET_XMIT_WORDS, packet, loomib_packet_bytes(packet));
		loomib_outflow_send(from, packet, payload);
	}
}

/* No switch sends a packet back, so the HCA serves its own members. */
static noinline void loop_multicast(struct subnet_port *port, const struct loomib_packet *packet,
				    const struct loom_span *payload)
{
	struct loom_span copy = *payload;

	loomib_above.receive(port, packet, &copy);
}

void loomib_link_send(struct subnet_port *from, const struct loomib_packet *packet,
		      struct loom_span *payload)
{
	struct loomib_tap *tap = loomib_taps[from->link];
	u32 bytes;

	if (unlikely(packet->management)) {
		send_smp(from, packet, payload);
		return;
	}
	if (unlikely(!subnet_sends(from, false) || !loomib_fits_link(from, packet))) {
		subnet_count(from, SUBNET_XMIT_DISCARDS, packet->count);
		loomib_link_drop_at(from, packet);
		return;
	}
	if (subnet_owns_lid(from, packet->dlid)) {
		loomib_above.receive(from, packet, payload);
		return;
	}
	if (unlikely(subnet_is_multicast(packet->dlid))) {
		if (packet->service != LOOMIB_UD) {
			loomib_link_drop(packet, LOOM_WHY_LID, "only a datagram may go to a group");
			return;
		}
		loop_multicast(from, packet, payload);
	}

	bytes = loomib_packet_bytes(packet);
	loomib_count(from, SUBNET_XMIT_WORDS, packet, bytes);
	if (unlikely(tap))
		loomib_tap_send(tap, packet, payload);
	else if (loomib_has_trunk())
		loomib_outflow_send(from, packet, payload);
	else
		loomib_switch_forward(from->peer, packet, payload, bytes);
}

void loomib_route_find(struct loomib_route *route, struct subnet_port *from, u16 dlid)
{
	struct subnet_port *to = from->peer ? star_forward(&loomib_subnet, from, dlid) : NULL;

	route->from = from;
	route->to = NULL;
	if (!to || to == from || to->node->is_switch || loomib_taps[from->link])
		return;
	route->to = to;
	route->mtu = min(subnet_mtu_bytes(from), subnet_mtu_bytes(to->peer));
}

void loomib_route_send(const struct loomib_route *route, const struct loomib_packet *packet,
		       struct loom_span *payload)
{
	u32 bytes;

	if (unlikely(!route->to || min(packet->length, packet->stride) > route->mtu)) {
		loomib_link_send(route->from, packet, payload);
		return;
	}
	bytes = loomib_packet_bytes(packet);
	loomib_count_crossing(route->from, packet, bytes);
	loomib_count_crossing(route->to->peer, packet, bytes);
	loomib_above.receive(route->to, packet, payload);
}

static bool uses_trunk(struct subnet_port *from, u16 dlid)
{
	return loomib_has_trunk() && subnet_sends(from, false) && !subnet_owns_lid(from, dlid) &&
	       !loomib_taps[from->link];
}

bool loomib_trunk_holds(struct subnet_port *from, u16 dlid, bool datagram, struct loomib_task *task)
{
	if (!uses_trunk(from, dlid) || !loomib_outflow_blocks(dlid, datagram))
		return false;
	loomib_task_park(task);
	return true;
}

bool loomib_link_probe(struct subnet_port *from, u16 dlid, u32 far_qpn, u32 qpn, u32 ticket)
{
	struct trunk_probe *probe;

	if (!uses_trunk(from, dlid))
		return false;
	probe = loomib_outflow_add(TRUNK_PROBE, from, sizeof(*probe));
	if (probe)
		*probe = (struct trunk_probe){
			.qpn = cpu_to_be32(qpn),
			.ticket = cpu_to_be32(ticket),
			.dlid = cpu_to_be16(dlid),
			.far_qpn = cpu_to_be32(far_qpn),
		};
	return true;
}
