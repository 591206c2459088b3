/* SPDX-License-Identifier: GPL-2.0 */
/* Work requests and completions, as the transport takes and gives them. */
#ifndef LOOMIB_REQUEST_H
#define LOOMIB_REQUEST_H

#include "../../compat/ib.h"
#include "address.h"

#define LOOMIB_MAX_WR		32768
#define LOOMIB_MAX_MESSAGE	SZ_1G
#define LOOMIB_MAX_FETCHES	16	/* READs and atomics under way, at each end */

/* In place of an opcode, for a request that is malformed. */
#define LOOMIB_WR_FLAWED	(IB_WR_REG_MR + 1)

struct loomib_bind {
	u64 addr;
	u64 length;
	u32 region_key;
	u32 window_key;
	u32 new_key;
	u32 access;
};

struct loomib_send {
	u64 wr_id;
	u64 length;
	u32 opcode;
	u32 flags;		/* IB_SEND_* */
	u32 extra;		/* immediate data, or the key to invalidate */
	u32 sge_count;
	const void *data;	/* the scatter entries, or with IB_SEND_INLINE the bytes */
	union {
		struct loomib_target target;
		struct loomib_bind bind;
		struct {
			struct loomib_address address;
			u32 qpn;
			u32 qkey;
			u16 pkey_index;
		} datagram;
		struct {
			u32 key;
			u32 access;
		} reg;
	};
};

struct loomib_receive {
	u64 wr_id;
	u64 room;
	u32 sge_count;
	struct ib_sge sge[];
};

struct loomib_completion {
	u64 wr_id;
	u32 length;
	u32 extra;
	u32 source_qpn;
	u16 slid;
	u16 pkey_index;
	u8 status;
	u8 opcode;
	u8 flags;		/* IB_WC_* */
	u8 sl;
	u8 path_bits;
	u8 port;
	bool solicited;
};

/* What an opcode does. */
struct loomib_operation {
	u8 services;		/* a bit for each that has it */
	u8 kind;		/* of its packets; none if it is local */
	u8 last_flags;		/* that its last packet has, or may have if solicited */
	u8 completion;		/* enum ib_wc_opcode */
	bool is_fetch;		/* it has an answer of its own, and counts towards the READ depth */
	bool scatters;		/* the answer goes to the request's list */
};

extern const struct loomib_operation loomib_operations[LOOMIB_WR_FLAWED + 1];

static inline bool loomib_send_is_legal(enum loomib_service service, u32 opcode, u32 flags)
{
	const u32 known = IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE;
	const struct loomib_operation *operation = &loomib_operations[opcode];

	return operation->services & BIT(service) && !(flags & ~known) &&
	       !(flags & IB_SEND_INLINE && operation->scatters);
}

/* The flags of the last packet of a SEND or a WRITE. */
static inline u32 loomib_last_flags(const struct loomib_send *send)
{
	u32 flags = LOOMIB_LAST | loomib_operations[send->opcode].last_flags;

	return send->flags & IB_SEND_SOLICITED ? flags : flags & ~LOOMIB_SOLICITED;
}

#endif
