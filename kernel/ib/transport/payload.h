/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_PAYLOAD_H
#define LOOMIB_PAYLOAD_H

#include "qp.h"

/*
 * Opens whole packets of a request, from @offset on: at least one, and no more
 * than @most bytes. span->left says how much that is. False for a bad entry.
 */
bool loomib_gather(struct loom_span *span, struct loomib_qp *qp, const struct loomib_send *send,
		   u32 offset, u32 most, u32 mtu);
/* Moves @len bytes of @payload to @offset in a list. False for a bad entry. */
bool loomib_scatter(const struct loom_sgl *list, u32 offset, struct loom_span *payload, u32 len);

static inline struct loom_sgl loomib_send_list(struct loomib_qp *qp, const struct loomib_send *send)
{
	return (struct loom_sgl){ &qp->adapter->regions, qp->pd, send->data, send->sge_count };
}

static inline struct loom_sgl loomib_receive_list(struct loomib_qp *qp)
{
	return (struct loom_sgl){ &qp->adapter->regions, qp->receive_pd, qp->receive->sge,
				  qp->receive->sge_count };
}

#endif
