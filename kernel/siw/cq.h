/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_CQ_H
#define LOOM_SIW_CQ_H

#include "ring.h"

struct siw_cq {
	struct ib_cq ibcq;
	struct siw_cq_ctrl *armed;
	/* Guards the ring and @overflowed. */
	spinlock_t lock;
	struct siw_ring ring;
	bool overflowed;
	unsigned long owed;		/* calls that siw_cq_notify() has yet to make */
};

struct siw_completion {
	u64 id;
	u32 bytes;
	u32 invalidated;		/* an STag, or 0 */
	u8 opcode;			/* enum siw_opcode */
	u8 status;			/* enum siw_wc_status */
	bool solicited;
};

int siw_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr, loom_cq_attrs *attrs);
int siw_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int siw_poll_cq(struct ib_cq *ibcq, int max, struct ib_wc *wc);
int siw_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);
bool siw_cq_push(struct ib_cq *ibcq, struct ib_qp *ibqp, const struct siw_completion *done);
enum ib_wc_status siw_status_to_ib(enum siw_wc_status status);
int siw_status_from_ib(enum ib_wc_status status);
void siw_cq_call_owed(struct siw_cq *cq);
void siw_cq_forget(struct ib_cq *ibcq, struct ib_qp *ibqp);

static inline struct siw_cq *to_siw_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct siw_cq, ibcq);
}

/* Runs the handlers that earlier pushes have made due. */
static inline void siw_cq_notify(struct ib_cq *ibcq)
{
	if (READ_ONCE(to_siw_cq(ibcq)->owed))
		siw_cq_call_owed(to_siw_cq(ibcq));
}

#endif
