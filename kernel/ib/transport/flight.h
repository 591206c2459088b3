/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_FLIGHT_H
#define LOOMIB_FLIGHT_H

#include "qp.h"

#define LOOMIB_MAX_FLIGHTS	256U
/* How many requests of a queue one turn flushes. */
#define LOOMIB_FLUSH_BATCH	128

static inline struct loomib_flight *loomib_flight_at(const struct loomib_qp *qp, u32 index)
{
	return &qp->flights[index & qp->flight_mask];
}

/* The status that the request at requester.begun must fail with before it begins, if any. */
static inline enum ib_wc_status loomib_flight_vet(struct loomib_qp *qp,
						  const struct loomib_send *send)
{
	struct loomib_requester *r = &qp->requester;

	if (!r->vetted)
		r->injected = loom_fault_next(&qp->adapter->fault, qp->ibqp);
	r->vetted = true;
	if (unlikely(r->injected))
		return r->injected;
	return loomib_send_is_legal(qp->service, send->opcode, send->flags) ? IB_WC_SUCCESS :
									      IB_WC_LOC_QP_OP_ERR;
}

/* Begins that request, at the next PSN. */
static inline struct loomib_flight *loomib_flight_begin(struct loomib_qp *qp,
							const struct loomib_send *send, u32 packets)
{
	struct loomib_requester *r = &qp->requester;
	struct loomib_flight *flight = loomib_flight_at(qp, r->begun++);

	flight->wr_id = send->wr_id;
	flight->psn = r->psn;
	flight->packets = packets;
	flight->length = send->length;
	flight->opcode = send->opcode;
	flight->signalled = send->flags & IB_SEND_SIGNALED || qp->signal_all;
	r->fetches += loomib_operations[send->opcode].is_fetch;
	r->vetted = false;
	return flight;
}

/* These end the oldest flight. A failure stops the send queue, and on RC the whole QP. */
void loomib_flight_succeed(struct loomib_qp *qp);
void loomib_flight_fail(struct loomib_qp *qp, enum ib_wc_status status);
/* Flushes the send queue. Returns true if more may be left. */
bool loomib_flight_flush(struct loomib_qp *qp);

#endif
