/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_STREAM_H
#define LOOM_SIW_STREAM_H

#include "conn.h"

enum siw_context {
	SIW_IN_SOFTIRQ,		/* with the spinning half of the socket lock */
	SIW_IN_BACKLOG,		/* called back while the lock's owner releases it */
	SIW_AS_OWNER,		/* after lock_sock() */
};

/* These are called with the socket locked... */
int siw_stream_start(struct siw_conn *conn, const struct mpa_terms *terms);
void siw_stream_run(struct siw_conn *conn, enum siw_context context);
void siw_stream_step(struct siw_conn *conn);
void siw_stream_terminate(struct siw_conn *conn, enum term_cause cause);
/* ...and this locks it. */
void siw_stream_disconnect(struct siw_conn *conn);

#endif
