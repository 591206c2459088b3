/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_RECVQ_H
#define LOOM_SIW_RECVQ_H

#include "ring.h"

/* A receive that has left its queue. */
struct siw_receive {
	u64 id;
	bool taken;
	u8 status;			/* if it is flushed */
	u8 count;
	struct ib_sge sge[SIW_MAX_SGE];
};

int siw_recvq_post(struct siw_ring *ring, const struct ib_recv_wr *wr,
		   const struct ib_recv_wr **bad_wr);
bool siw_recvq_take(struct siw_ring *ring, struct siw_receive *receive);

#endif
