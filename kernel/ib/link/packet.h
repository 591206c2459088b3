/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the headers of a packet say. One of these may also stand for a run of
 * consecutive packets of one message, so that the run is copied in one go.
 * The payload travels beside it.
 */
#ifndef LOOMIB_PACKET_H
#define LOOMIB_PACKET_H

#include <linux/align.h>
#include <linux/bits.h>
#include <linux/types.h>

#define LOOMIB_QPN_MASK		0xffffff
#define LOOMIB_PSN_MASK		0xffffff
/* A PSN up to this far behind the expected one is a duplicate. Any other is early. */
#define LOOMIB_PSN_HALF		0x800000
#define LOOMIB_MAX_PAYLOAD	4096

#define LOOMIB_LRH_BYTES	8
#define LOOMIB_GRH_BYTES	40
#define LOOMIB_BTH_BYTES	12
#define LOOMIB_ICRC_BYTES	4

/* The top three bits of an opcode. */
enum loomib_service { LOOMIB_RC, LOOMIB_UC, LOOMIB_UD = 3 };

enum loomib_kind {
	LOOMIB_NO_KIND,		/* an opcode that is reserved */
	LOOMIB_SEND,
	LOOMIB_WRITE,
	LOOMIB_READ,
	LOOMIB_COMPARE_SWAP,
	LOOMIB_FETCH_ADD,
	LOOMIB_FLUSH,
	LOOMIB_ATOMIC_WRITE,
	/* Responses */
	LOOMIB_READ_RESPONSE,
	LOOMIB_ACK,
	LOOMIB_ATOMIC_ACK,
	LOOMIB_KINDS
};

/* The first flag is about a run's first packet, and the others are about its last. */
#define LOOMIB_FIRST		BIT(0)	/* of its message */
#define LOOMIB_LAST		BIT(1)
#define LOOMIB_IMMEDIATE	BIT(2)
#define LOOMIB_INVALIDATE	BIT(3)
#define LOOMIB_SOLICITED	BIT(4)
#define LOOMIB_ACK_REQUEST	BIT(5)
#define LOOMIB_ONLY		(LOOMIB_FIRST | LOOMIB_LAST)

/* The syndrome of an AETH. The low five bits of the first two are credits, and a timer. */
#define LOOMIB_SYNDROME_TYPE	0x60
#define LOOMIB_ACKNOWLEDGED	0x1f	/* without end-to-end flow control */
#define LOOMIB_NAK_NOT_READY	0x20
#define LOOMIB_NAK_SEQUENCE	0x60
#define LOOMIB_NAK_INVALID	0x61
#define LOOMIB_NAK_ACCESS	0x62
#define LOOMIB_NAK_OPERATION	0x63

/* The FETH */
#define LOOMIB_FLUSH_GLOBAL	0x01
#define LOOMIB_FLUSH_TYPES	0x0f
#define LOOMIB_FLUSH_REGION	0x10
#define LOOMIB_FLUSH_LEVELS	0x30

struct loomib_gid {
	u64 prefix;
	u64 guid;
};

struct loomib_grh {
	struct loomib_gid source;
	struct loomib_gid destination;
	u32 flow_label;
	u8 traffic_class;
	u8 hop_limit;
};

/* The operands of a request that names the responder's memory. */
struct loomib_target {
	u64 addr;
	u32 key;
	u32 length;
	u64 operand;		/* what to add or swap in; the FETH */
	u64 compare;
};

struct loomib_packet {
	u16 dlid, slid, pkey;
	u8 sl;
	u8 service;
	bool management;	/* on VL 15 */
	bool global;		/* @grh counts */
	bool migrated;
	u8 kind;
	u32 flags;
	u32 qpn;
	u32 psn;
	u32 count;		/* of packets */
	u32 stride;		/* the payload of each packet but the last */
	u32 length;		/* that of all together */
	u32 extra;		/* immediate data, or the key to invalidate */
	union {
		struct loomib_target target;
		struct {
			u32 qkey;
			u32 qpn;
		} source;
		struct {
			u8 syndrome;
			u32 msn;
			u64 original;
		} reply;
	};
	struct loomib_grh grh;
};

static inline const char *loomib_kind_name(u8 kind)
{
	static const char * const names[LOOMIB_KINDS] = {
		"a reserved opcode", "a SEND", "a WRITE", "a READ", "an atomic", "an atomic", "a FLUSH",
		"an ATOMIC WRITE", "the answer to a READ", "an ACK or a NAK", "the answer to an atomic",
	};

	return names[kind];
}

/* RC sends a packet again, as the MAD layer does. A multicast need not reach anyone. */
static inline bool loomib_loss_is_unnoticed(const struct loomib_packet *packet)
{
	return packet->service != LOOMIB_RC && packet->qpn > 1 && packet->qpn != LOOMIB_QPN_MASK;
}

/* How many packets a message takes at an MTU of 1 << @shift. */
static inline u32 loomib_packet_count(u32 length, u32 shift)
{
	return length ? ((length - 1) >> shift) + 1 : 1;
}

/* Has it been cut at this MTU? Only a message that is empty has an empty packet. */
static inline bool loomib_packet_fits(const struct loomib_packet *packet, u32 shift)
{
	u32 mtu = 1U << shift, last = packet->length - ((packet->count - 1) << shift);

	if (packet->count > 1 && packet->stride != mtu)
		return false;
	if (!(packet->flags & LOOMIB_LAST))
		return last == mtu;
	return last <= mtu && (last || packet->flags & LOOMIB_FIRST);
}

/* The bytes of all headers behind the BTH. */
static inline u32 loomib_packet_extensions(const struct loomib_packet *packet)
{
	/* In the order of the kinds, as C++ reads this too. */
	static const u8 in_first[LOOMIB_KINDS] = { 0, 0, 16, 16, 28, 28, 20, 16, 4, 4, 12 };
	bool first = packet->flags & LOOMIB_FIRST;
	u32 bytes = first ? in_first[packet->kind] : 0;

	if (packet->service == LOOMIB_UD)
		bytes += 8;
	if (packet->flags & (LOOMIB_IMMEDIATE | LOOMIB_INVALIDATE))
		bytes += 4;
	if (packet->kind == LOOMIB_READ_RESPONSE && packet->flags & LOOMIB_LAST &&
	    (packet->count > 1 || !first))
		bytes += 4;
	return bytes;
}

/* As a port counts them: from each LRH through its ICRC. */
static inline u32 loomib_packet_bytes(const struct loomib_packet *packet)
{
	u32 each = LOOMIB_LRH_BYTES + LOOMIB_BTH_BYTES + LOOMIB_ICRC_BYTES +
		   (packet->global ? LOOMIB_GRH_BYTES : 0);

	return packet->count * each + loomib_packet_extensions(packet) + ALIGN(packet->length, 4);
}

#endif
