/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Why a packet was dropped or a request failed: a cause, and a sentence with the
 * values of both sides. Each driver has a tracepoint for these. Only the paths of
 * failure come here, and nothing is formatted while the tracepoint is off.
 *
 * The launcher relies on the wording: it turns "at LID 3" and "at 192.0.2.1:7" into a
 * node's name, and hides from other users each number that begins with 0x, unless
 * "QP" or "P_Key" stands before it, and each wr_id.
 */
#ifndef LOOM_COMMON_WHY_H
#define LOOM_COMMON_WHY_H

#include <linux/cred.h>
#include <rdma/ib_verbs.h>

/* Room for one clause of a sentence. */
#define LOOM_CLAUSE	192
/* The owner of what belongs to the kernel, or to no QP. */
#define LOOM_NO_USER	(-1)

enum loom_cause {
	LOOM_WHY_LID,
	LOOM_WHY_GID,
	LOOM_WHY_QPN,
	LOOM_WHY_PSN,
	LOOM_WHY_PKEY,
	LOOM_WHY_QKEY,
	LOOM_WHY_MTU,
	LOOM_WHY_STATE,
	LOOM_WHY_NO_RECEIVE,
	LOOM_WHY_LENGTH,
	LOOM_WHY_READ_DEPTH,
	LOOM_WHY_KEY,
	LOOM_WHY_BOUNDS,
	LOOM_WHY_ACCESS,
	LOOM_WHY_NO_ROUTE,
	LOOM_WHY_CABLE,
	LOOM_WHY_MALFORMED,
	LOOM_WHY_OVERRUN,
	LOOM_WHY_FAULT,
	LOOM_WHY_NO_ANSWER,
	LOOM_WHY_REFUSED,
	LOOM_WHY_FLUSH,
};

struct loom_why {
	enum loom_cause cause;
	int owner;		/* of the QP whose keys and addresses the sentence has */
	bool unnoticed;		/* no completion and no retry will tell of it */
};

const char *loom_cause_name(enum loom_cause cause);
const char *loom_state_name(enum ib_qp_state state);

/* In the task that creates the QP. */
static inline int loom_why_owner(bool by_program)
{
	return by_program ? from_kuid(&init_user_ns, current_euid()) : LOOM_NO_USER;
}

#endif
