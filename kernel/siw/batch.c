// SPDX-License-Identifier: GPL-2.0
/* A program's doorbell: whether to send now, or to wait for more requests. */
#include <linux/sched/clock.h>

#include "batch.h"
#include "stream.h"
#include "trace.h"

#define BATCH_MIN_NS		(2 * NSEC_PER_USEC)
#define BATCH_FIRST_NS		(10 * NSEC_PER_USEC)
#define BATCH_MAX_NS		(200 * NSEC_PER_USEC)
#define BATCH_FULL		32	/* requests that are worth a send as they are */
#define BATCH_FULL_BYTES	SZ_256K
#define BATCH_SMALL_BYTES	SZ_16K	/* up to here, a send's cost is mostly fixed */
#define BATCH_WORTH		2	/* further requests that make a wait pay */
#define BATCH_MAX_BACKOFF	256

static void batch_judge(struct siw_conn *conn)
{
	struct siw_batch *batch = &conn->batch;
	struct siw_sendq *sq = &conn->qp->sq;
	s32 ahead = batch->mark + BATCH_WORTH - 1 - sq->ring.get;

	batch->paying = ahead < 0 || (ahead < sq->ring.depth &&
				      siw_sendq_posted(sq, sq->ring.get + ahead));
	batch->backoff = batch->paying ? 0 : clamp(4 * batch->backoff, 1, BATCH_MAX_BACKOFF);
	batch->skip = batch->backoff;
}

static enum hrtimer_restart batch_expired(struct hrtimer *timer)
{
	struct siw_conn *conn = container_of(timer, struct siw_conn, batch.timer);

	bh_lock_sock(conn->sk);
	WRITE_ONCE(conn->batch.armed, false);
	if (sock_owned_by_user_nocheck(conn->sk)) {
		siw_conn_kick(conn);
	} else if (siw_conn_streams(conn)) {
		batch_judge(conn);
		siw_stream_run(conn, SIW_IN_SOFTIRQ);
	}
	bh_unlock_sock(conn->sk);
	return HRTIMER_NORESTART;
}

void siw_batch_init(struct siw_batch *batch)
{
	loom_hrtimer_setup(&batch->timer, batch_expired, HRTIMER_MODE_REL_SOFT);
	batch->cost_ns = BATCH_FIRST_NS;
}

/* Returns whether the timer will do the sending. */
static bool batch_wait(struct siw_conn *conn, u64 now)
{
	struct siw_batch *batch = &conn->batch;
	struct siw_sendq *sq = &conn->qp->sq;
	u32 posted = 0, full = min_t(u32, sq->ring.depth - 1, BATCH_FULL);
	bool replying = batch->heard != conn->rx.send_msn;
	u64 bytes = 0;

	batch->heard = conn->rx.send_msn;
	/* If it expires after this, it finds the socket locked and wakes the worker. */
	if (READ_ONCE(batch->armed))
		return true;
	if (!batch->paying && (replying || now - batch->last_ns > batch->cost_ns))
		return false;
	if (batch->skip) {
		batch->skip--;
		return false;
	}
	while (posted < full && siw_sendq_posted(sq, sq->ring.get + posted))
		bytes += siw_sendq_length_hint(sq, sq->ring.get + posted++);
	if (!posted || posted == full || bytes >= BATCH_FULL_BYTES)
		return false;

	batch->mark = sq->ring.get + posted;
	WRITE_ONCE(batch->armed, true);
	hrtimer_start(&batch->timer, batch->cost_ns, HRTIMER_MODE_REL_SOFT);
	return true;
}

/* A moving average, which one send that found nothing to do, or was preempted, hardly moves. */
static void batch_learn(struct siw_batch *batch, u64 took_ns)
{
	u32 cost = batch->cost_ns;

	cost = (7 * cost + (u32)min_t(u64, took_ns, 2 * cost)) / 8;
	batch->cost_ns = clamp_t(u32, cost, BATCH_MIN_NS, BATCH_MAX_NS);
}

static u32 bytes_moved(const struct siw_conn *conn)
{
	return tcp_sk(conn->sk)->write_seq + tcp_sk(conn->sk)->copied_seq;
}

/* Waiting saves only the fixed part of a send's cost, so large messages teach us nothing. */
static void send_now(struct siw_conn *conn, u64 start)
{
	struct siw_sendq *sq = &conn->qp->sq;
	bool small = siw_sendq_posted(sq, sq->ring.get) &&
		     siw_sendq_length_hint(sq, sq->ring.get) < BATCH_SMALL_BYTES;
	u32 before = bytes_moved(conn);

	siw_stream_run(conn, SIW_AS_OWNER);
	conn->batch.last_ns = local_clock();
	if (small && bytes_moved(conn) - before < BATCH_SMALL_BYTES)
		batch_learn(&conn->batch, conn->batch.last_ns - start);
}

/*
 * A send costs much the same for one small request as for dozens, and the
 * provider does not ring while its last entry is untouched. So when a program
 * rings again sooner than a small send takes, we wait for as long as one takes,
 * and go on doing that while it brings in more requests. A wait that brings
 * none is tried ever more rarely, and none is tried for what looks like a reply
 * to the peer's last message.
 */
void siw_batch_doorbell(struct siw_conn *conn)
{
	lock_sock(conn->sk);
	if (siw_conn_streams(conn)) {
		u64 now = local_clock();

		trace_loom_siw_doorbell(conn);
		if (!batch_wait(conn, now))
			send_now(conn, now);
	}
	release_sock(conn->sk);
}
