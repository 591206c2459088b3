/* SPDX-License-Identifier: GPL-2.0 */
/* A connection's unfinished READs, which its two directions hand to each other. */
#ifndef LOOM_SIW_READS_H
#define LOOM_SIW_READS_H

#include "ddp.h"
#include "sendq.h"

/* A READ request of ours that has not been answered in full. */
struct siw_question {
	struct siw_request *request;	/* NULL for a ready-to-receive message */
	struct ib_sge sink;
	bool final;			/* the last of its request's scatter entries */
};

/* Two rings, of ORD and IRD entries. The one at index i has MSN i + 1. */
struct siw_reads {
	struct siw_question *questions;		/* tx puts, and rx gets */
	u32 question_mask, question_get, question_put;
	struct rdmap_read *answers;		/* rx puts, and tx gets */
	u32 answer_mask, answer_get, answer_put;
};

int siw_reads_create(struct siw_reads *reads, u32 ord, u32 ird);
void siw_reads_destroy(struct siw_reads *reads);
enum term_cause siw_read_refusal(enum loom_mem_status status);

static inline struct siw_question *siw_question_at(struct siw_reads *reads, u32 index)
{
	return &reads->questions[index & reads->question_mask];
}

static inline struct rdmap_read *siw_answer_at(struct siw_reads *reads, u32 index)
{
	return &reads->answers[index & reads->answer_mask];
}

static inline u32 siw_questions_open(const struct siw_reads *reads)
{
	return reads->question_put - reads->question_get;
}

static inline u32 siw_answers_owed(const struct siw_reads *reads)
{
	return reads->answer_put - reads->answer_get;
}

#endif
