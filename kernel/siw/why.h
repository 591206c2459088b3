/* SPDX-License-Identifier: GPL-2.0 */
/* Why a connection has ended, and its requests with it. Hold the socket lock. */
#ifndef LOOM_SIW_WHY_H
#define LOOM_SIW_WHY_H

#include "../common/why.h"
#include "conn.h"

/* The text goes on from the name of the connection's QP. */
__cold __printf(3, 4)
void siw_why(const struct siw_conn *conn, enum loom_cause cause, const char *fmt, ...);

/* rx.cause has stopped the stream. */
__cold void siw_why_terminated(struct siw_conn *conn);
/* The request in hand has failed. */
__cold void siw_why_failed(struct siw_conn *conn, enum ib_wc_status status, bool injected);
/* TCP has failed with @err, or with 0 the peer has closed. */
__cold void siw_why_lost(const struct siw_conn *conn, int err);

#endif
