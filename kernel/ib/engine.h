/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The engine stands for the adapters' processors. It gives tasks short turns,
 * one at a time, in a softirq. With one engine, a timeout can never overtake
 * an answer that is only waiting for a CPU.
 *
 * Lock order:
 *
 *   presence_mutex (configfs.c), loomib_cq.resize_mutex
 *     notice_lock (engine.c)		around clients' handlers
 *       loomib_lock()			all of transport/ and link/, and our end of each queue
 *         loom_mr.fence
 *           loomib_subnet_lock(), the locks of kernel clients' queues
 *             queue_lock (engine.c)
 *         the locks of the trunk's network device
 *
 * The subnet's lock and those inside it disable interrupts. A kernel client's posts
 * and polls take only those, and a program's doorbell only queue_lock, so none
 * waits for a copy.
 */
#ifndef LOOMIB_ENGINE_H
#define LOOMIB_ENGINE_H

#include <linux/list.h>
#include <linux/sizes.h>
#include <linux/types.h>

/* A turn ends once it has moved this much. A packet counts as at least the second. */
#define LOOMIB_TURN_BYTES	SZ_256K
#define LOOMIB_PACKET_COST	SZ_2K

enum loomib_task_place { LOOMIB_IDLE, LOOMIB_RUNG, LOOMIB_PARKED, LOOMIB_READY, LOOMIB_STOPPED };

struct loomib_task {
	/* Runs under loomib_lock(). Returns true to be given another turn. */
	bool (*turn)(struct loomib_task *task);
	struct list_head link;		/* queue_lock guards these two */
	enum loomib_task_place place;
};

/* Events of one object that its client has yet to hear of. */
struct loomib_notice {
	/* Runs without loomib_lock(), and never beside another notice. */
	void (*give)(struct loomib_notice *notice, unsigned long events);
	struct list_head link;		/* loomib_lock() guards these two */
	unsigned long events;
};

void loomib_engine_init(void);
void loomib_engine_exit(void);
/* A program is about to sleep, so there is no point in waiting for more of its doorbells. */
void loomib_engine_hurry(void);

/* Keeps the engine between two turns. Unlocking gives the notices that have fallen due. */
void loomib_lock(void);
void loomib_unlock(void);

/* A doorbell: a turn after a delay, which for a program lasts until its post has returned. */
void loomib_task_ring(struct loomib_task *task, bool by_program);
/* A turn behind those that are ready. Both of these work in any context. */
void loomib_task_wake(struct loomib_task *task);
/* A turn before the lock, which the caller holds, is let go. */
void loomib_task_wake_now(struct loomib_task *task);
/* In its own turn: the next comes with a wake, or when all that are parked are resumed. */
void loomib_task_park(struct loomib_task *task);
void loomib_engine_resume(void);
/* No turn ever again. Hold the lock. */
void loomib_task_stop(struct loomib_task *task);

/* Hold the lock. */
void loomib_notice_add(struct loomib_notice *notice, unsigned int event);
void loomib_notice_withdraw(struct loomib_notice *notice);
/* Withdraws it, and waits if it is being given. Do not hold the lock. */
void loomib_notice_cancel(struct loomib_notice *notice);

#endif
