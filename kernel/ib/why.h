/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_WHY_H
#define LOOMIB_WHY_H

#include "../common/why.h"

/* Is the tracepoint on? */
bool loomib_why_is_asked(void);
__cold __printf(2, 3) void loomib_why(struct loom_why why, const char *fmt, ...);

#endif
