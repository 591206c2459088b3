// SPDX-License-Identifier: GPL-2.0
#include "drop.h"

void loomib_link_drop(const struct loomib_packet *packet, enum loom_cause cause, const char *fmt, ...)
{
	va_list args;
	struct va_format rest = { fmt, &args };

	va_start(args, fmt);
	loomib_why((struct loom_why){ cause, LOOM_NO_USER, loomib_loss_is_unnoticed(packet) },
		   "a QP at LID %u sent %s to QP 0x%x with DLID %u; %pV", packet->slid,
		   loomib_kind_name(packet->kind), packet->qpn, packet->dlid, &rest);
	va_end(args);
}

void loomib_link_drop_at(const struct subnet_port *port, const struct loomib_packet *packet)
{
	const char *whose = port->node->is_switch ? "the switch's" : "its";

	if (READ_ONCE(port->state) == SUBNET_DOWN)
		loomib_link_drop(packet, LOOM_WHY_CABLE, "the cable of %s port %u is down", whose,
				 port->number);
	else if (!subnet_sends(port, false) || min(packet->length, packet->stride) <= subnet_mtu_bytes(port))
		loomib_link_drop(packet, LOOM_WHY_CABLE,
				 "the subnet manager has not activated the link of %s port %u", whose,
				 port->number);
	else
		loomib_link_drop(packet, LOOM_WHY_MTU,
				 "it has packets of %u bytes, and %s port %u has an MTU of %u",
				 min(packet->length, packet->stride), whose, port->number,
				 subnet_mtu_bytes(port));
}
