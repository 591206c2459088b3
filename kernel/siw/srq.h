/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_SRQ_H
#define LOOM_SIW_SRQ_H

#include "recvq.h"

struct siw_srq {
	struct ib_srq ibsrq;
	/* Guards the ring and @limit. */
	spinlock_t lock;
	struct siw_ring ring;
	u32 limit;			/* 0 unless armed */
};

static inline struct siw_srq *to_siw_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct siw_srq, ibsrq);
}

int siw_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata);
int siw_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		   struct ib_udata *udata);
int siw_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr);
int siw_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata);
int siw_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad_wr);
bool siw_srq_take(struct ib_srq *ibsrq, struct siw_receive *receive);

#endif
