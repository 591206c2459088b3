// SPDX-License-Identifier: GPL-2.0
/* The layout of InfiniBand's headers. */
#include <linux/kernel.h>
#include <linux/string.h>

#include "wire.h"

#define MANAGEMENT_LANE	15
#define NEXT_IS_BTH	2
#define NEXT_IS_GRH	3
#define WORDS_MASK	0x7ff
#define GRH_VERSION	6
#define GRH_NEXT_IS_BTH	0x1b
#define FLOW_LABEL_MASK	0xfffff
#define BTH_SOLICITED	0x80
#define BTH_MIGRATED	0x40
#define BTH_ACK_REQUEST	0x80000000
#define UD_SEND		0x04
#define MAD_BYTES	256
#define LAST_OF_UC	0x0b
#define IN_OPCODE	(LOOMIB_ONLY | LOOMIB_IMMEDIATE | LOOMIB_INVALIDATE)

/* By the low five bits of the opcode. */
static const struct {
	u8 kind;
	u8 flags;
} operations[32] = {
	[0x00] = { LOOMIB_SEND, LOOMIB_FIRST },
	[0x01] = { LOOMIB_SEND },
	[0x02] = { LOOMIB_SEND, LOOMIB_LAST },
	[0x03] = { LOOMIB_SEND, LOOMIB_LAST | LOOMIB_IMMEDIATE },
	[0x04] = { LOOMIB_SEND, LOOMIB_ONLY },
	[0x05] = { LOOMIB_SEND, LOOMIB_ONLY | LOOMIB_IMMEDIATE },
	[0x06] = { LOOMIB_WRITE, LOOMIB_FIRST },
	[0x07] = { LOOMIB_WRITE },
	[0x08] = { LOOMIB_WRITE, LOOMIB_LAST },
	[0x09] = { LOOMIB_WRITE, LOOMIB_LAST | LOOMIB_IMMEDIATE },
	[0x0a] = { LOOMIB_WRITE, LOOMIB_ONLY },
	[0x0b] = { LOOMIB_WRITE, LOOMIB_ONLY | LOOMIB_IMMEDIATE },
	[0x0c] = { LOOMIB_READ, LOOMIB_ONLY },
	[0x0d] = { LOOMIB_READ_RESPONSE, LOOMIB_FIRST },
	[0x0e] = { LOOMIB_READ_RESPONSE },
	[0x0f] = { LOOMIB_READ_RESPONSE, LOOMIB_LAST },
	[0x10] = { LOOMIB_READ_RESPONSE, LOOMIB_ONLY },
	[0x11] = { LOOMIB_ACK, LOOMIB_ONLY },
	[0x12] = { LOOMIB_ATOMIC_ACK, LOOMIB_ONLY },
	[0x13] = { LOOMIB_COMPARE_SWAP, LOOMIB_ONLY },
	[0x14] = { LOOMIB_FETCH_ADD, LOOMIB_ONLY },
	[0x16] = { LOOMIB_SEND, LOOMIB_LAST | LOOMIB_INVALIDATE },
	[0x17] = { LOOMIB_SEND, LOOMIB_ONLY | LOOMIB_INVALIDATE },
	[0x1c] = { LOOMIB_FLUSH, LOOMIB_ONLY },
	[0x1d] = { LOOMIB_ATOMIC_WRITE, LOOMIB_ONLY },
};

static bool is_atomic(const struct loomib_packet *packet)
{
	return packet->kind == LOOMIB_COMPARE_SWAP || packet->kind == LOOMIB_FETCH_ADD;
}

static bool has_target(const struct loomib_packet *packet)
{
	return packet->flags & LOOMIB_FIRST && packet->kind >= LOOMIB_WRITE &&
	       packet->kind < LOOMIB_READ_RESPONSE;
}

static bool has_reply(const struct loomib_packet *packet)
{
	return packet->kind >= LOOMIB_READ_RESPONSE && packet->flags & LOOMIB_ONLY;
}

static u32 take32(const u8 **at)
{
	*at += 4;
	return get_unaligned_be32(*at - 4);
}

static u64 take64(const u8 **at)
{
	*at += 8;
	return get_unaligned_be64(*at - 8);
}

static void add32(u8 **at, u32 value)
{
	put_unaligned_be32(value, *at);
	*at += 4;
}

static void add64(u8 **at, u64 value)
{
	put_unaligned_be64(value, *at);
	*at += 8;
}

static bool parse_grh(const u8 **at, size_t behind, struct loomib_grh *grh)
{
	u32 first = take32(at), second = take32(at);

	grh->traffic_class = first >> 20;
	grh->flow_label = first & FLOW_LABEL_MASK;
	grh->hop_limit = second;
	grh->source.prefix = take64(at);
	grh->source.guid = take64(at);
	grh->destination.prefix = take64(at);
	grh->destination.guid = take64(at);
	return first >> 28 == GRH_VERSION && second >> 8 == (behind << 8 | GRH_NEXT_IS_BTH);
}

/* An RC responder must refuse a reserved opcode aloud, so that one is let through. */
static bool parse_bth(const u8 **at, struct loomib_packet *packet, u32 *padding)
{
	u8 operation = (*at)[0] & 0x1f, bits = (*at)[1];
	u32 last;

	packet->service = (*at)[0] >> 5;
	packet->kind = operations[operation].kind;
	packet->flags = operations[operation].flags;
	packet->migrated = bits & BTH_MIGRATED;
	packet->pkey = take32(at);
	packet->qpn = take32(at) & LOOMIB_QPN_MASK;
	last = take32(at);
	packet->psn = last & LOOMIB_PSN_MASK;
	packet->flags |= (bits & BTH_SOLICITED ? LOOMIB_SOLICITED : 0) |
			 (last & BTH_ACK_REQUEST ? LOOMIB_ACK_REQUEST : 0);
	*padding = bits >> 4 & 3;
	if (bits & 0xf)
		return false;
	if (packet->service == LOOMIB_UD)
		return (operation & ~1) == UD_SEND;
	return packet->service == LOOMIB_RC ||
	       (packet->service == LOOMIB_UC && operation <= LAST_OF_UC);
}

static void parse_extensions(const u8 **at, struct loomib_packet *packet)
{
	struct loomib_target *target = &packet->target;

	if (packet->service == LOOMIB_UD) {
		packet->source.qkey = take32(at);
		packet->source.qpn = take32(at) & LOOMIB_QPN_MASK;
	} else if (has_target(packet)) {
		if (packet->kind == LOOMIB_FLUSH)
			target->operand = take32(at) & (LOOMIB_FLUSH_LEVELS | LOOMIB_FLUSH_TYPES);
		target->addr = take64(at);
		target->key = take32(at);
		if (is_atomic(packet)) {
			target->operand = take64(at);
			target->compare = take64(at);
		} else {
			target->length = take32(at);
		}
	} else if (has_reply(packet)) {
		packet->reply.syndrome = **at;
		packet->reply.msn = take32(at) & LOOMIB_PSN_MASK;
		if (packet->kind == LOOMIB_ATOMIC_ACK)
			packet->reply.original = take64(at);
	}
	if (packet->flags & (LOOMIB_IMMEDIATE | LOOMIB_INVALIDATE))
		packet->extra = take32(at);
}

size_t loomib_wire_parse(const u8 *data, size_t len, struct loomib_packet *packet,
			 const u8 **payload)
{
	const u8 *at = data + LOOMIB_LRH_BYTES;
	size_t counted, used, headers;
	u32 padding;

	memset(packet, 0, sizeof(*packet));
	if (len < LOOMIB_LRH_BYTES || data[0] & 0xf || (data[1] & 3) < NEXT_IS_BTH)
		return 0;
	packet->management = data[0] >> 4 == MANAGEMENT_LANE;
	packet->sl = data[1] >> 4;
	packet->global = (data[1] & 3) == NEXT_IS_GRH;
	packet->dlid = get_unaligned_be16(data + 2);
	packet->slid = get_unaligned_be16(data + 6);
	packet->count = 1;

	counted = (size_t)(get_unaligned_be16(data + 4) & WORDS_MASK) * 4;
	headers = LOOMIB_LRH_BYTES + LOOMIB_BTH_BYTES + (packet->global ? LOOMIB_GRH_BYTES : 0);
	used = counted - LOOMIB_ICRC_BYTES;
	if (counted < headers + LOOMIB_ICRC_BYTES || used > len)
		return 0;
	if (packet->global &&
	    !parse_grh(&at, counted - LOOMIB_LRH_BYTES - LOOMIB_GRH_BYTES, &packet->grh))
		return 0;
	if (!parse_bth(&at, packet, &padding))
		return 0;
	headers += loomib_packet_extensions(packet);
	if (headers + padding > used || used - headers > LOOMIB_MAX_PAYLOAD)
		return 0;
	parse_extensions(&at, packet);
	packet->length = used - headers - padding;
	packet->stride = packet->length;
	*payload = at;
	return used;
}

void loomib_wire_build_grh(u8 *out, const struct loomib_packet *packet)
{
	u32 behind = loomib_packet_bytes(packet) - LOOMIB_LRH_BYTES - LOOMIB_GRH_BYTES;
	const struct loomib_grh *grh = &packet->grh;

	add32(&out, GRH_VERSION << 28 | grh->traffic_class << 20 | grh->flow_label);
	add32(&out, behind << 16 | GRH_NEXT_IS_BTH << 8 | grh->hop_limit);
	add64(&out, grh->source.prefix);
	add64(&out, grh->source.guid);
	add64(&out, grh->destination.prefix);
	add64(&out, grh->destination.guid);
}

static void build_bth(u8 **at, const struct loomib_packet *packet)
{
	u32 bits = (packet->flags & LOOMIB_SOLICITED ? BTH_SOLICITED : 0) |
		   (packet->migrated ? BTH_MIGRATED : 0) | (-packet->length & 3) << 4;
	u32 operation;

	/* The last one is reserved. */
	for (operation = 0; operation < ARRAY_SIZE(operations) - 1; operation++)
		if (operations[operation].kind == packet->kind &&
		    operations[operation].flags == (packet->flags & IN_OPCODE))
			break;
	add32(at, ((u32)packet->service << 5 | operation) << 24 | bits << 16 | packet->pkey);
	add32(at, packet->qpn);
	add32(at, (packet->flags & LOOMIB_ACK_REQUEST ? BTH_ACK_REQUEST : 0) | packet->psn);
}

static void build_extensions(u8 **at, const struct loomib_packet *packet)
{
	const struct loomib_target *target = &packet->target;

	if (packet->service == LOOMIB_UD) {
		add32(at, packet->source.qkey);
		add32(at, packet->source.qpn);
	} else if (has_target(packet)) {
		if (packet->kind == LOOMIB_FLUSH)
			add32(at, target->operand);
		add64(at, target->addr);
		add32(at, target->key);
		if (is_atomic(packet)) {
			add64(at, target->operand);
			add64(at, target->compare);
		} else {
			add32(at, target->length);
		}
	} else if (has_reply(packet)) {
		add32(at, (u32)packet->reply.syndrome << 24 | (packet->reply.msn & LOOMIB_PSN_MASK));
		if (packet->kind == LOOMIB_ATOMIC_ACK)
			add64(at, packet->reply.original);
	}
	if (packet->flags & (LOOMIB_IMMEDIATE | LOOMIB_INVALIDATE))
		add32(at, packet->extra);
}

size_t loomib_wire_build(u8 *out, const struct loomib_packet *packet)
{
	u8 *at = out + LOOMIB_LRH_BYTES;

	out[0] = packet->management ? MANAGEMENT_LANE << 4 : 0;
	out[1] = packet->sl << 4 | (packet->global ? NEXT_IS_GRH : NEXT_IS_BTH);
	put_unaligned_be16(packet->dlid, out + 2);
	put_unaligned_be16(loomib_packet_bytes(packet) / 4, out + 4);
	put_unaligned_be16(packet->slid, out + 6);
	if (packet->global) {
		loomib_wire_build_grh(at, packet);
		at += LOOMIB_GRH_BYTES;
	}
	build_bth(&at, packet);
	build_extensions(&at, packet);
	return at - out;
}

void loomib_wire_smp(struct loomib_packet *packet, u16 dlid, u16 slid)
{
	*packet = (struct loomib_packet){
		.dlid = dlid,
		.slid = slid,
		.pkey = 0xffff,
		.service = LOOMIB_UD,
		.management = true,
		.migrated = true,
		.kind = LOOMIB_SEND,
		.flags = LOOMIB_ONLY,
		.count = 1,
		.stride = MAD_BYTES,
		.length = MAD_BYTES,
	};
}

void loomib_wire_reply(struct loomib_packet *reply, const struct loomib_packet *request, u16 pkey)
{
	loomib_wire_smp(reply, request->slid, request->dlid);
	reply->management = false;
	reply->pkey = pkey;
	reply->sl = request->sl;
	reply->qpn = request->source.qpn;
	reply->source.qpn = request->qpn;
	reply->source.qkey = request->source.qkey;
}

void loomib_wire_cut(const struct loomib_packet *run, u32 index, struct loomib_packet *one)
{
	*one = *run;
	one->count = 1;
	one->psn = (run->psn + index) & LOOMIB_PSN_MASK;
	one->length = run->length - index * run->stride;
	if (index)
		one->flags &= ~LOOMIB_FIRST;
	if (index + 1 < run->count) {
		one->flags &= LOOMIB_FIRST;
		one->length = run->stride;
	}
}
