// SPDX-License-Identifier: GPL-2.0
/* The way out of an HCA's port. */
#include "counters.h"
#include "link.h"
#include "management.h"
#include "switch.h"
#include "tap.h"

static noinline void send_smp(struct subnet_port *from, const struct loomib_packet *packet,
			      struct loom_span *payload)
{
	struct smp_lids lids = { .source = packet->slid, .destination = packet->dlid };
	struct smp smp;

	if (packet->length != sizeof(smp))
		return;
	loom_span_read(payload, &smp, sizeof(smp));
	loomib_switch_carry_smp(from, &smp, &lids);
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
	if (unlikely(!subnet_link_carries(from, false) || !loomib_fits_link(from, packet))) {
		atomic64_add(packet->count, &loomib_traffic_from(from)->discards);
		return;
	}
	if (subnet_owns_lid(from, packet->dlid)) {
		loomib_above.receive(from, packet, payload);
		return;
	}
	if (unlikely(subnet_is_multicast(packet->dlid))) {
		if (packet->service != LOOMIB_UD)
			return;
		loop_multicast(from, packet, payload);
	}

	bytes = loomib_packet_bytes(packet);
	loomib_count_sent(loomib_traffic_from(from), packet, bytes);
	if (unlikely(tap))
		loomib_tap_send(tap, packet, payload);
	else
		loomib_switch_forward(from->peer, packet, payload, bytes);
}

void loomib_route_find(struct loomib_route *route, struct subnet_port *from, u16 dlid)
{
	struct subnet_port *to = subnet_forward(&loomib_subnet, from, dlid, false);

	route->from = from;
	route->to = NULL;
	if (!to || to == from || to->node->is_switch || loomib_taps[from->link])
		return;
	route->to = to;
	route->legs[0] = loomib_traffic_from(from);
	route->legs[1] = loomib_traffic_to(to);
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
	loomib_count_sent(route->legs[0], packet, bytes);
	loomib_count_sent(route->legs[1], packet, bytes);
	loomib_above.receive(route->to, packet, payload);
}

void loomib_link_init(const struct loomib_link_ops *ops, u16 id, unsigned int hcas,
		      unsigned int ports)
{
	loomib_above = *ops;
	INIT_DELAYED_WORK(&loomib_trap_work, loomib_management_send_traps);
	subnet_init(&loomib_subnet, id, hcas, ports);
	loomib_tap_init();
}

/* With every device gone, only the trap work itself can queue the trap work. */
void loomib_link_exit(void)
{
	loomib_tap_exit();
	cancel_delayed_work_sync(&loomib_trap_work);
}
