/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A queue pair as the transport has it. It knows its peer only through packets.
 * loomib_lock() guards everything here, and each function of this layer expects
 * it unless its header says otherwise.
 */
#ifndef LOOMIB_QP_H
#define LOOMIB_QP_H

#include "../../common/fault.h"
#include "../../common/why.h"
#include "../engine.h"
#include "request.h"

#define LOOMIB_RECENT_QPS	64

struct loomib_qp;

/* All that goes up from the transport. */
struct loomib_host_ops {
	/* The request at @index, counted from the last reset, or NULL. Good until the next call. */
	const struct loomib_send *(*send_at)(struct loomib_qp *qp, u32 index);
	/* Fills in qp->receive, if there is a request. */
	bool (*take_receive)(struct loomib_qp *qp);
	/* These return false if the CQ has overrun. The first frees all slots up to @index. */
	bool (*send_done)(struct loomib_qp *qp, u32 index, const struct loomib_completion *done);
	bool (*receive_done)(struct loomib_qp *qp, const struct loomib_completion *done);
	void (*event)(struct loomib_qp *qp, enum ib_event_type type);
	/* The QP has failed, and its queues have been flushed for the first time. */
	void (*flushed)(struct loomib_qp *qp);
};

/* What the QPs of one HCA share. The xarrays change under their own locks. */
struct loomib_adapter {
	struct subnet_node *node;
	struct loom_mr_table regions;
	struct xarray windows;
	struct loom_fault fault;

	struct xarray qps;
	u32 next_qpn;
	/* The last one found for each value of an index's low bits: a short cut past the tree. */
	struct loomib_qp *recent[LOOMIB_RECENT_QPS];

	struct list_head attachments;
};

struct loomib_path {
	struct loomib_address address;
	u16 pkey_index;
	u8 timeout;
};

/* What modify_qp sets and RESET clears. */
struct loomib_config {
	struct loomib_path path, alternate;
	bool has_alternate;
	bool bad_migration_reported;	/* once an arming, or a peer could flood the owner */
	enum ib_mig_state migration;
	u32 mtu_shift;
	u32 dest_qpn;
	u32 qkey;
	u32 access;
	u8 retry_count;
	u8 rnr_retry;
	u8 min_rnr_timer;
	u8 max_rd_atomic;
	u8 max_dest_rd_atomic;
};

/* A request that has been begun. The rest of it is read from its queue again when needed. */
struct loomib_flight {
	u64 wr_id;
	u32 psn;
	u32 packets;		/* how many PSNs it takes; none if it is local */
	u32 length;
	u8 opcode;
	bool signalled;
};

/* Indexes and PSNs run freely here. Only the wire cuts a PSN to 24 bits. */
struct loomib_requester {
	/* Indexes: oldest <= cursor <= begun. */
	u32 oldest;		/* the first request that has not completed */
	u32 cursor;		/* the one to send from */
	u32 begun;		/* the first that has no flight */

	/* PSNs: acked <= psn <= highest. */
	u32 acked;		/* the first that has not been acknowledged */
	u32 psn;		/* the next to send */
	u32 highest;		/* the first that has never been sent */

	u8 fetches;		/* among the flights */
	u8 retries;		/* since the last progress, as the next three are */
	u8 rnr_retries;
	bool resending;
	bool overdue;
	u32 probe;		/* the ticket of the echo that a timeout waits for */
	bool awaits_receiver;	/* until the deadline */
	ktime_t deadline;	/* 0 while no time runs */

	bool moved;		/* to the alternate path, since the last turn */
	bool draining;
	bool reports_drain;
	bool vetted;		/* the fault control has counted the request at @begun... */
	u8 injected;		/* ...and this is the status that it gave */
};

/* The answer to a READ, an atomic or the like, kept so that it can be given again. */
struct loomib_answer {
	u64 addr;		/* of what is left to read; an atomic's result */
	u32 key;
	u32 left;
	u32 psn;		/* of the next packet */
	u32 first_psn;
	u32 packets;
	u32 msn;
	u8 kind;		/* of the request */
	bool started;
	bool fresh;		/* it has never been given in full */
};

struct loomib_responder {
	u32 psn;		/* the one expected */
	u32 msn;
	u8 message;		/* the kind of the one that is half received */
	bool has_receive;
	u32 offset;
	struct loomib_target write;

	u8 syndrome;		/* of the ACK or NAK that is owed, or 0 */
	bool silent;		/* a NAK has said which PSN is wanted */
	bool doomed;		/* the NAK that is owed ends the connection... */
	u8 receive_status;	/* ...and the receive with this, if it is not 0 */
	bool established;

	u8 next_answer;
	u8 fresh_answers;
	u16 owed_answers;	/* a bit for each of these */
	struct loomib_answer answers[LOOMIB_MAX_FETCHES];
};

struct loomib_qp {
	/* These never change. */
	const struct loomib_host_ops *host;
	struct loomib_adapter *adapter;
	const struct ib_qp *ibqp;
	const struct ib_pd *pd, *receive_pd;
	u64 serial;			/* unlike its number, never used again */
	u32 index;			/* in the adapter's table */
	u32 number;
	int owner;			/* as loom_why has it */
	enum loomib_service service;
	bool signal_all;
	bool shares_receives;
	u32 flight_mask;
	struct loomib_flight *flights;
	struct loomib_receive *receive;

	struct loomib_task send_task, answer_task;
	struct hrtimer timer;		/* wakes @send_task */

	enum ib_qp_state state;		/* posts read it without the lock */
	bool stalled;			/* by the fault control */
	bool flushed;
	struct loomib_config config;
	struct loomib_route route;	/* of the turn that is under way */
	struct loomib_requester requester;
	struct loomib_responder responder;
};

static inline struct subnet_port *loomib_qp_port(const struct loomib_qp *qp)
{
	return &qp->adapter->node->ports[qp->config.path.address.port - 1];
}

static inline bool loomib_qp_receives(const struct loomib_qp *qp)
{
	return qp->state >= IB_QPS_RTR && qp->state != IB_QPS_ERR;
}

static inline bool loomib_qp_sends(const struct loomib_qp *qp)
{
	return qp->state == IB_QPS_RTS || qp->state == IB_QPS_SQD;
}

/* At the start of a connected QP's turn: finds the route to its peer, and begins a packet. */
void loomib_qp_address(struct loomib_qp *qp, struct loomib_packet *packet);

/* Enters the error state. The queues are flushed in a later turn. */
void loomib_qp_fail(struct loomib_qp *qp);
/* The same, with a fatal event, unless the QP has failed already. @what follows its name. */
void loomib_qp_break(struct loomib_qp *qp, enum loom_cause cause, const char *what);

static inline void loomib_qp_overrun(struct loomib_qp *qp)
{
	loomib_qp_break(qp, LOOM_WHY_OVERRUN, "has a completion for a CQ that is full");
}

static inline bool loomib_qp_take_receive(struct loomib_qp *qp)
{
	if (!qp->responder.has_receive)
		qp->responder.has_receive = qp->host->take_receive(qp);
	return qp->responder.has_receive;
}

/* Completes the receive that was taken with what @last, the message's last packet, says. */
void loomib_qp_deliver(struct loomib_qp *qp, const struct loomib_packet *last, u32 length,
		       u16 pkey_index);
void loomib_qp_fail_receive(struct loomib_qp *qp, enum ib_wc_status status);

#endif
