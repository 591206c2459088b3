/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM loom_ib

#if !defined(LOOMIB_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define LOOMIB_TRACE_H

#include <linux/tracepoint.h>

#include "../common/why.h"
#include "../common/why_event.h"

DEFINE_EVENT(loom_why, loom_ib_why,
	TP_PROTO(const struct loom_why *why, struct va_format *vaf),
	TP_ARGS(why, vaf)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
