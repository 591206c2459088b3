// SPDX-License-Identifier: GPL-2.0
#include "why.h"

const char *loom_cause_name(enum loom_cause cause)
{
	static const char * const names[] = {
		[LOOM_WHY_LID]		= "lid",
		[LOOM_WHY_GID]		= "gid",
		[LOOM_WHY_QPN]		= "qpn",
		[LOOM_WHY_PSN]		= "psn",
		[LOOM_WHY_PKEY]		= "pkey",
		[LOOM_WHY_QKEY]		= "qkey",
		[LOOM_WHY_MTU]		= "mtu",
		[LOOM_WHY_STATE]	= "state",
		[LOOM_WHY_NO_RECEIVE]	= "no-receive",
		[LOOM_WHY_LENGTH]	= "length",
		[LOOM_WHY_READ_DEPTH]	= "read-depth",
		[LOOM_WHY_KEY]		= "key",
		[LOOM_WHY_BOUNDS]	= "bounds",
		[LOOM_WHY_ACCESS]	= "access",
		[LOOM_WHY_NO_ROUTE]	= "no-route",
		[LOOM_WHY_CABLE]	= "cable",
		[LOOM_WHY_MALFORMED]	= "malformed",
		[LOOM_WHY_OVERRUN]	= "overrun",
		[LOOM_WHY_FAULT]	= "fault",
		[LOOM_WHY_NO_ANSWER]	= "no-answer",
		[LOOM_WHY_REFUSED]	= "refused",
		[LOOM_WHY_FLUSH]	= "flush",
	};

	return names[cause];
}

const char *loom_state_name(enum ib_qp_state state)
{
	static const char * const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return names[state];
}
