// SPDX-License-Identifier: GPL-2.0
/*
 * When an RC requester goes back to its first unacknowledged packet, and when it
 * gives up. The clock starts only if a turn finds something still unanswered,
 * so traffic that is answered at once sets no timer.
 */
#include "flight.h"
#include "migration.h"
#include "retry.h"

#define RNR_RETRY_FOREVER	7
#define TIMEOUT_UNIT		4096ULL		/* nanoseconds */

/* The codes from 2 up alternate between 2 and 3 times a power of two, of 10 us. */
static u64 rnr_nanoseconds(u8 code)
{
	const u64 unit = 10 * NSEC_PER_USEC;

	if (!code)
		code = 32;
	return code == 1 ? unit : (unit * (2 + code % 2)) << (code / 2 - 1);
}

static void stop_clock(struct loomib_requester *r)
{
	r->deadline = 0;
	r->overdue = false;
	r->probe = 0;
	r->awaits_receiver = false;
}

static void go_back(struct loomib_requester *r)
{
	r->cursor = r->oldest;
	r->psn = r->acked;
	stop_clock(r);
}

void loomib_retry_progress(struct loomib_qp *qp)
{
	struct loomib_requester *r = &qp->requester;

	r->retries = 0;
	r->rnr_retries = 0;
	r->resending = false;
	stop_clock(r);
	/* What we had gone back to send again turns out to have arrived. */
	if ((s32)(r->acked - r->psn) > 0)
		go_back(r);
}

static void try_again(struct loomib_qp *qp)
{
	struct loomib_requester *r = &qp->requester;

	r->resending = true;
	go_back(r);
	if (r->retries++ >= qp->config.retry_count && !loomib_migrate(qp))
		loomib_flight_fail(qp, IB_WC_RETRY_EXC_ERR);
}

/* Everything that follows one loss shows it anew, and must not use up the retries. */
void loomib_retry_lost(struct loomib_qp *qp)
{
	if (!qp->requester.resending && !qp->requester.awaits_receiver)
		try_again(qp);
}

void loomib_retry_not_ready(struct loomib_qp *qp, u8 code)
{
	struct loomib_requester *r = &qp->requester;

	if (r->awaits_receiver)
		return;
	if (qp->config.rnr_retry != RNR_RETRY_FOREVER && r->rnr_retries++ >= qp->config.rnr_retry) {
		loomib_flight_fail(qp, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	go_back(r);
	r->retries = 0;
	r->resending = false;
	r->awaits_receiver = true;
	r->deadline = ktime_add_ns(ktime_get(), rnr_nanoseconds(code));
}

/* A timer that is set for earlier will do: its turn sets it again. */
static void wake_by_deadline(struct loomib_qp *qp)
{
	if (!hrtimer_is_queued(&qp->timer) ||
	    ktime_after(hrtimer_get_expires(&qp->timer), qp->requester.deadline))
		hrtimer_start(&qp->timer, qp->requester.deadline, HRTIMER_MODE_ABS);
}

/* The probe is repeated for as long as the link is up. */
static bool awaits_echo(struct loomib_qp *qp, ktime_t now)
{
	struct loomib_requester *r = &qp->requester;
	static u32 tickets;

	while (!r->probe)
		r->probe = ++tickets;
	if (!loomib_link_probe(loomib_qp_port(qp), qp->config.path.address.dlid, qp->config.dest_qpn,
			       qp->number, r->probe))
		return false;
	r->deadline = ktime_add_ns(now, NSEC_PER_SEC);
	return true;
}

void loomib_retry_echo(struct loomib_qp *qp, u32 ticket)
{
	if (!ticket || qp->requester.probe != ticket)
		return;
	qp->requester.overdue = true;
	qp->requester.deadline = ktime_get();
	loomib_task_wake(&qp->send_task);
}

enum loomib_timing loomib_retry_timing(struct loomib_qp *qp)
{
	struct loomib_requester *r = &qp->requester;
	u8 timeout = qp->config.path.timeout;
	ktime_t now;

	/* A new path, whichever end chose it, gets a try at once and all its retries. */
	if (unlikely(r->moved)) {
		r->moved = false;
		r->retries = 0;
		if (!r->awaits_receiver)
			go_back(r);
	}
	if (r->acked == r->psn ? !r->awaits_receiver : !timeout)
		return LOOMIB_GO_ON;

	now = ktime_get();
	if (!r->deadline)
		r->deadline = ktime_add_ns(now, TIMEOUT_UNIT << timeout);
	if (ktime_before(now, r->deadline)) {
		wake_by_deadline(qp);
		return r->awaits_receiver ? LOOMIB_SLEEP : LOOMIB_GO_ON;
	}
	if (r->awaits_receiver) {
		stop_clock(r);
		return LOOMIB_GO_ON;
	}
	/* The responder may be waiting for a turn of its own. Let it have that first. */
	if (r->overdue)
		try_again(qp);
	else if (!awaits_echo(qp, now))
		r->overdue = true;
	return LOOMIB_YIELD;
}
