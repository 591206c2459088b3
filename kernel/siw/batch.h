/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_BATCH_H
#define LOOM_SIW_BATCH_H

#include <linux/hrtimer.h>

struct siw_conn;

struct siw_batch {
	struct hrtimer timer;
	bool armed;
	bool paying;
	u16 skip;
	u16 backoff;
	u32 mark;
	u32 cost_ns;
	u64 last_ns;
};

void siw_batch_init(struct siw_batch *batch);
/* Takes the socket lock itself. */
void siw_batch_doorbell(struct siw_conn *conn);

#endif
