// SPDX-License-Identifier: GPL-2.0
/* When tasks get their turns, and clients their notices. */
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irq_poll.h>
#include <linux/ptrace.h>
#include <linux/sched.h>

#include "../compat/ib.h"
#include "engine.h"

#define TURNS_A_POLL	8
#define SHORTEST_DELAY	(3 * NSEC_PER_USEC)
#define LONGEST_DELAY	(SHORTEST_DELAY << 8)
#define MAX_SECOND_LOOKS 2

static DEFINE_SPINLOCK(notice_lock);

static DEFINE_SPINLOCK(engine_lock);	/* guards these two, and what engine.h says */
static struct loomib_task *urgent;
static LIST_HEAD(notices);

static DEFINE_SPINLOCK(queue_lock);	/* guards these */
static LIST_HEAD(rung);			/* tasks that wait for the bell */
static LIST_HEAD(parked);
static LIST_HEAD(ready);
static enum { BELL_OFF, BELL_SOON, BELL_LATER } bell_state;
static u32 delay = SHORTEST_DELAY;
static u32 second_looks;

/* Programs' doorbells since the bell last looked, and who rang last. That is only compared. */
static atomic_t rings;
static struct task_struct *ringer;

static struct hrtimer bell;
static struct irq_poll poller;

static u32 shorter_delay(void)
{
	return max_t(u32, delay / 4, SHORTEST_DELAY);
}

static void set_bell(u32 nanoseconds)
{
	WRITE_ONCE(bell_state, nanoseconds == SHORTEST_DELAY ? BELL_SOON : BELL_LATER);
	hrtimer_start(&bell, nanoseconds, HRTIMER_MODE_REL_PINNED);
}

/*
 * Hardware reads a payload after the post has returned. So while the bell finds
 * the poster still in the kernel it backs off, whatever the machine's speed.
 * That also gathers a stream's requests into few turns. A stream that it catches
 * between two posts gets a second look.
 */
static enum hrtimer_restart bell_expired(struct hrtimer *timer)
{
	struct pt_regs *regs = get_irq_regs();
	u32 count = atomic_xchg(&rings, 0);
	bool posting = count && READ_ONCE(ringer) == current && regs && !user_mode(regs);
	unsigned long flags;

	spin_lock_irqsave(&queue_lock, flags);
	if (posting && delay < LONGEST_DELAY) {
		delay *= 4;
		set_bell(delay);
	} else if (count > 1 && !posting && second_looks++ < MAX_SECOND_LOOKS) {
		set_bell(shorter_delay());
	} else {
		delay = shorter_delay();
		second_looks = 0;
		WRITE_ONCE(bell_state, BELL_OFF);
		list_splice_tail_init(&rung, &ready);
		irq_poll_sched(&poller);
	}
	spin_unlock_irqrestore(&queue_lock, flags);
	return HRTIMER_NORESTART;
}

void loomib_engine_hurry(void)
{
	atomic_set(&rings, 0);
	if (READ_ONCE(bell_state) != BELL_LATER)
		return;
	spin_lock_irq(&queue_lock);
	if (bell_state == BELL_LATER)
		set_bell(SHORTEST_DELAY);
	spin_unlock_irq(&queue_lock);
}

void loomib_task_ring(struct loomib_task *task, bool by_program)
{
	unsigned long flags;

	if (by_program) {
		WRITE_ONCE(ringer, current);
		atomic_inc(&rings);
	}
	/* We post and then look; take_next() marks the task and then its turn looks. */
	smp_mb();
	if (READ_ONCE(task->place) != LOOMIB_IDLE)
		return;

	spin_lock_irqsave(&queue_lock, flags);
	if (task->place == LOOMIB_IDLE) {
		WRITE_ONCE(task->place, LOOMIB_RUNG);
		list_add_tail(&task->link, &rung);
		if (bell_state == BELL_OFF)
			set_bell(by_program ? delay : SHORTEST_DELAY);
	}
	spin_unlock_irqrestore(&queue_lock, flags);
}

void loomib_task_wake(struct loomib_task *task)
{
	unsigned long flags;

	spin_lock_irqsave(&queue_lock, flags);
	if (task->place < LOOMIB_READY) {
		if (task->place != LOOMIB_IDLE)
			list_del(&task->link);
		WRITE_ONCE(task->place, LOOMIB_READY);
		list_add_tail(&task->link, &ready);
		irq_poll_sched(&poller);
	}
	spin_unlock_irqrestore(&queue_lock, flags);
}

void loomib_task_wake_now(struct loomib_task *task)
{
	lockdep_assert_held(&engine_lock);
	if (!urgent)
		urgent = task;
	else if (urgent != task)
		loomib_task_wake(task);
}

void loomib_task_park(struct loomib_task *task)
{
	lockdep_assert_held(&engine_lock);
	spin_lock_irq(&queue_lock);
	if (task->place == LOOMIB_IDLE) {
		WRITE_ONCE(task->place, LOOMIB_PARKED);
		list_add_tail(&task->link, &parked);
	}
	spin_unlock_irq(&queue_lock);
}

/* Only a wake takes a task off the list meanwhile, and a second one does no harm. */
void loomib_engine_resume(void)
{
	struct loomib_task *task;

	lockdep_assert_held(&engine_lock);
	do {
		spin_lock_irq(&queue_lock);
		task = list_first_entry_or_null(&parked, struct loomib_task, link);
		spin_unlock_irq(&queue_lock);
		if (task)
			loomib_task_wake(task);
	} while (task);
}

void loomib_task_stop(struct loomib_task *task)
{
	lockdep_assert_held(&engine_lock);
	spin_lock_irq(&queue_lock);
	if (task->place != LOOMIB_IDLE && task->place != LOOMIB_STOPPED)
		list_del(&task->link);
	WRITE_ONCE(task->place, LOOMIB_STOPPED);
	spin_unlock_irq(&queue_lock);
}

void loomib_notice_add(struct loomib_notice *notice, unsigned int event)
{
	lockdep_assert_held(&engine_lock);
	if (!notice->events)
		list_add_tail(&notice->link, &notices);
	notice->events |= BIT(event);
}

void loomib_notice_withdraw(struct loomib_notice *notice)
{
	lockdep_assert_held(&engine_lock);
	if (notice->events)
		list_del(&notice->link);
	notice->events = 0;
}

void loomib_notice_cancel(struct loomib_notice *notice)
{
	spin_lock_bh(&notice_lock);
	spin_lock(&engine_lock);
	loomib_notice_withdraw(notice);
	spin_unlock(&engine_lock);
	spin_unlock_bh(&notice_lock);
}

/* Whoever adds a notice comes here next, and waits. So the list soon runs dry. */
static void give_notices(void)
{
	struct loomib_notice *notice;
	unsigned long events = 0;
	bool more;

	spin_lock(&notice_lock);
	do {
		spin_lock(&engine_lock);
		notice = list_first_entry_or_null(&notices, struct loomib_notice, link);
		if (notice) {
			events = notice->events;
			loomib_notice_withdraw(notice);
		}
		more = !list_empty(&notices);
		spin_unlock(&engine_lock);
		if (notice)
			notice->give(notice, events);
	} while (more);
	spin_unlock(&notice_lock);
}

static void give_turn(struct loomib_task *task)
{
	if (task && task->turn(task))
		loomib_task_wake(task);
}

/* Softirqs are off. */
static void release(void)
	__releases(&engine_lock)
{
	struct loomib_task *task = urgent;
	bool has_notices;

	give_turn(task);
	urgent = NULL;
	has_notices = !list_empty(&notices);
	spin_unlock(&engine_lock);
	if (has_notices)
		give_notices();
}

void loomib_lock(void)
	__acquires(&engine_lock)
{
	local_bh_disable();
	spin_lock(&engine_lock);
}

void loomib_unlock(void)
	__releases(&engine_lock)
{
	release();
	local_bh_enable();
}

/* With no task left, this also ends the polling, so that the next waker starts it again. */
static struct loomib_task *take_next(void)
{
	struct loomib_task *task;

	spin_lock_irq(&queue_lock);
	task = list_first_entry_or_null(&ready, struct loomib_task, link);
	if (task) {
		list_del(&task->link);
		WRITE_ONCE(task->place, LOOMIB_IDLE);
	} else {
		irq_poll_complete(&poller);
	}
	spin_unlock_irq(&queue_lock);
	/* Pairs with loomib_task_ring(). */
	smp_mb();
	return task;
}

static int run(struct irq_poll *unused, int most)
{
	struct loomib_task *task;
	int turns = 0;

	do {
		spin_lock(&engine_lock);
		task = take_next();
		give_turn(task);
		release();
	} while (task && ++turns < most);
	return turns;
}

void loomib_engine_init(void)
{
	irq_poll_init(&poller, TURNS_A_POLL, run);
	loom_hrtimer_setup(&bell, bell_expired, HRTIMER_MODE_REL_PINNED);
}

/* Every task has been stopped, so nothing sets the bell again. */
void loomib_engine_exit(void)
{
	hrtimer_cancel(&bell);
	irq_poll_disable(&poller);
}
