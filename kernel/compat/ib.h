/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_COMPAT_IB_H
#define LOOM_COMPAT_IB_H

#include <rdma/rdma_user_rxe.h>

#include "driver.h"

/* The operation that resizes a CQ, and the type of its size. */
#ifdef LOOM_HAVE_RESIZE_USER_CQ
#define LOOMIB_RESIZE_CQ resize_user_cq
#else
#define LOOMIB_RESIZE_CQ resize_cq
#endif

#ifdef LOOM_HAVE_UNSIGNED_CQ_SIZE
#define LOOMIB_CQ_SIZE unsigned int
#else
#define LOOMIB_CQ_SIZE int
#endif

struct loomib_flush {
	u64 addr;
	u32 key;
	u8 type, level;
};

static inline struct loomib_flush loomib_flush_of(const struct rxe_send_wr *wr)
{
#ifdef LOOM_HAVE_FLUSH
	return (struct loomib_flush){
		READ_ONCE(wr->wr.flush.remote_addr), READ_ONCE(wr->wr.flush.rkey),
		READ_ONCE(wr->wr.flush.type), READ_ONCE(wr->wr.flush.level),
	};
#else
	return (struct loomib_flush){};
#endif
}

/* FLUSH and ATOMIC WRITE came together. Without them, the names only let the code compile. */
#ifdef LOOM_HAVE_FLUSH
#define LOOMIB_HAS_PLACEMENT true
#else
#define LOOMIB_HAS_PLACEMENT false
#define IB_WR_FLUSH 14
#define IB_WR_ATOMIC_WRITE 15
#define IB_WC_FLUSH 8
#define IB_WC_ATOMIC_WRITE 9
#define IB_ACCESS_FLUSH_GLOBAL 0
#define IB_ACCESS_FLUSH_PERSISTENT 0
#define IB_DEVICE_FLUSH_GLOBAL 0
#define IB_DEVICE_ATOMIC_WRITE 0
#endif

#endif
