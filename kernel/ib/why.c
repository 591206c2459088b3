// SPDX-License-Identifier: GPL-2.0
/* The tracepoint for causes. */
#include "why.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

bool loomib_why_is_asked(void)
{
	return trace_loom_ib_why_enabled();
}

void loomib_why(struct loom_why why, const char *fmt, ...)
{
	va_list args;
	struct va_format sentence = { fmt, &args };

	va_start(args, fmt);
	trace_loom_ib_why(&why, &sentence);
	va_end(args);
}
