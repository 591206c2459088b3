/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_BATCH_H
#define LOOM_SIW_BATCH_H

#include <linux/hrtimer.h>

struct siw_conn;

struct siw_batch {
	struct hrtimer timer;
	bool armed;
	bool paying;		/* the last wait brought in enough requests */
	u16 skip;		/* chances to wait that are still to be let pass... */
	u16 backoff;		/* ...of this many */
	u32 mark;		/* the end of what was posted when the wait began */
	u32 heard;		/* the peer's SENDs, as of the last doorbell */
	u32 cost_ns;		/* of a small send, and so the length of a wait */
	u64 last_ns;		/* when a doorbell's send last ended */
};

void siw_batch_init(struct siw_batch *batch);
/* Takes the socket lock itself. */
void siw_batch_doorbell(struct siw_conn *conn);

#endif
