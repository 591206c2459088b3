/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One packet as bytes, from its LRH through the padding of its payload. The CRCs
 * are the link's business. This knows no device, so user space builds it too.
 */
#ifndef LOOMIB_WIRE_H
#define LOOMIB_WIRE_H

#include "packet.h"

#define LOOMIB_MAX_HEADERS	(LOOMIB_LRH_BYTES + LOOMIB_GRH_BYTES + LOOMIB_BTH_BYTES + 28)
#define LOOMIB_MAX_PACKET	(LOOMIB_MAX_HEADERS + LOOMIB_MAX_PAYLOAD)

/* Returns the bytes used, or 0 if they do not begin with a packet. */
size_t loomib_wire_parse(const u8 *data, size_t len, struct loomib_packet *packet,
			 const u8 **payload);
/* Writes the headers of a single packet, and returns their length. */
size_t loomib_wire_build(u8 *out, const struct loomib_packet *packet);
void loomib_wire_build_grh(u8 *out, const struct loomib_packet *packet);
/* A MAD from QP0 to QP0. */
void loomib_wire_smp(struct loomib_packet *packet, u16 dlid, u16 slid);
/* The answer of an agent on QP1. */
void loomib_wire_reply(struct loomib_packet *reply, const struct loomib_packet *request, u16 pkey);
/* Makes @one the packet at @index in @run. */
void loomib_wire_cut(const struct loomib_packet *run, u32 index, struct loomib_packet *one);

#endif
