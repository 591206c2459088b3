/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_OUTBOX_H
#define LOOM_SIW_OUTBOX_H

#include <linux/bvec.h>
#include <linux/sizes.h>

#include "../mem/copy.h"
#include "ddp.h"

struct mem_cgroup;
struct sock;

/* No FPDU is begun once this much is waiting. */
#define SIW_BATCH_BYTES		SZ_64K
/* A batch, one more FPDU and a TERMINATE, in single pages, with both ends partial. */
#define SIW_OUTBOX_PIECES	((SIW_BATCH_BYTES + FPDU_MAX_LEN) / PAGE_SIZE + 4)

/*
 * Bytes on their way into TCP. They are copied here once, and TCP takes the
 * pages by reference, so the copy costs no more than TCP's own would. In
 * return a CRC covers bytes that cannot change, a region is free as soon as it
 * has been read, and TCP may stop at any byte without anyone else knowing.
 */
struct siw_outbox {
	u32 bytes;
	u32 room;		/* free at @at, in the page of the last piece */
	u8 *at;
	bool summing;
	u32 crc;		/* of what was added while @summing */
	u32 count;
	struct mem_cgroup *payer;	/* for the pages; NULL for a kernel client */
	struct bio_vec pieces[SIW_OUTBOX_PIECES];	/* each holds its page */
};

bool siw_outbox_add_piecewise(struct siw_outbox *out, const void *data, size_t len);
void siw_outbox_truncate(struct siw_outbox *out, u32 bytes);
/* With the socket locked. Returns how many bytes TCP took, or an errno. */
int siw_outbox_send(struct siw_outbox *out, struct sock *sk, bool more);
void siw_outbox_free(struct siw_outbox *out);
void siw_outbox_exit(void);

/* Whether the caller may write @len bytes at @out->at itself, and then commit some of them. */
static inline bool siw_outbox_has_room(const struct siw_outbox *out, size_t len)
{
	return likely(len < out->room && !out->summing);
}

static inline void siw_outbox_commit(struct siw_outbox *out, size_t len)
{
	out->pieces[out->count - 1].bv_len += len;
	out->bytes += len;
	out->at += len;
	out->room -= len;
}

/* Never sleeps. On failure, for want of memory, some of the bytes may have been added. */
static __always_inline bool siw_outbox_add(struct siw_outbox *out, const void *data, size_t len)
{
	if (!siw_outbox_has_room(out, len))
		return siw_outbox_add_piecewise(out, data, len);
	loom_copy(out->at, data, len);
	siw_outbox_commit(out, len);
	return true;
}

#endif
