/* SPDX-License-Identifier: GPL-2.0 */
/* /dev/loom_sa_probe: the kernel API of loom_sa, for tests. An open file runs one query. */
#ifndef LOOM_SA_PROBE_H
#define LOOM_SA_PROBE_H

#include <linux/types.h>

/* Writing this starts the query. Writing a single byte cancels it. */
struct sa_probe_request {
	__aligned_u64 comp_mask;
	__u32 ifindex;
	__u32 port_num;
	__u32 timeout_ms;
	__u32 release_in_callback;
	__u8 match[176];
};

/* Reading waits for the callback, releases the query, and gives this and then the records. */
struct sa_probe_result {
	__s32 status;
	__u32 count;
	__u32 callbacks;
};

#endif
