// SPDX-License-Identifier: GPL-2.0
/* The memory for unfinished READs, and what a peer is told of one that is refused. */
#include "reads.h"

int siw_reads_create(struct siw_reads *reads, u32 ord, u32 ird)
{
	/* There is always an entry, if only for a ready-to-receive message. */
	reads->question_mask = roundup_pow_of_two(ord ?: 1) - 1;
	reads->answer_mask = roundup_pow_of_two(ird ?: 1) - 1;
	reads->questions = kmalloc_array(reads->question_mask + 1, sizeof(*reads->questions),
					 GFP_KERNEL_ACCOUNT);
	reads->answers = kmalloc_array(reads->answer_mask + 1, sizeof(*reads->answers),
				       GFP_KERNEL_ACCOUNT);
	return reads->questions && reads->answers ? 0 : -ENOMEM;
}

void siw_reads_destroy(struct siw_reads *reads)
{
	kfree(reads->questions);
	kfree(reads->answers);
}

enum term_cause siw_read_refusal(enum loom_mem_status status)
{
	static const enum term_cause refusals[] = {
		[LOOM_MEM_BAD_KEY]	= TERM_RDMAP_BAD_STAG,
		[LOOM_MEM_BAD_DOMAIN]	= TERM_RDMAP_FOREIGN_STAG,
		[LOOM_MEM_BAD_ACCESS]	= TERM_RDMAP_ACCESS,
		[LOOM_MEM_BAD_BOUNDS]	= TERM_RDMAP_BOUNDS,
		[LOOM_MEM_WRAP]		= TERM_RDMAP_WRAP,
	};

	return refusals[status];
}
