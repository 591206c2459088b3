/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Queues. Their entries have the layout of rdma-core's siw provider, also for
 * kernel clients, and an entry belongs to the consumer while SIW_WQE_VALID is
 * set. A mapped entry is read once, and only the copy is checked and used.
 */
#ifndef LOOM_SIW_VERBS_H
#define LOOM_SIW_VERBS_H

#include "siw.h"

struct siw_conn;

struct siw_ring {
	void *entries;
	struct rdma_user_mmap_entry *mapping;	/* NULL for a kernel client */
	u32 depth;				/* a power of two */
	u32 get;
	u32 put;
};

#define siw_ring_at(ring, type, index) \
	((type *)(ring)->entries + ((index) & ((ring)->depth - 1)))

struct siw_cq {
	struct ib_cq ibcq;
	struct siw_cq_ctrl *armed;
	/* Guards the ring and @overflowed. */
	spinlock_t lock;
	struct siw_ring ring;
	bool overflowed;
	unsigned long owed;		/* calls that siw_cq_notify() has yet to make */
};

struct siw_completion {
	u64 id;
	u32 bytes;
	u32 invalidated;		/* an STag, or 0 */
	u8 opcode;			/* enum siw_opcode */
	u8 status;			/* enum siw_wc_status */
	bool solicited;
};

struct siw_srq {
	struct ib_srq ibsrq;
	/* Guards the ring and @limit. */
	spinlock_t lock;
	struct siw_ring ring;
	u32 limit;			/* 0 unless armed */
};

/* A receive that has left its queue. */
struct siw_receive {
	u64 id;
	bool taken;
	u8 status;			/* if it is flushed */
	u8 count;
	struct ib_sge sge[SIW_MAX_SGE];
};

/* A send request that has left its queue and not yet completed. */
struct siw_request {
	u64 id;
	u32 bytes;
	u8 opcode;
	u8 status;			/* if it is flushed */
	bool signalled;
	bool awaits_data;
};

/*
 * The provider rings only when the entry before its new ones is free, so an
 * entry is freed as soon as work on it begins, and lives on in @requests.
 * Those from @retired to ring.get have yet to complete, and do so in order.
 */
struct siw_sendq {
	struct siw_ring ring;
	struct siw_request *requests;
	u32 retired;
};

struct siw_qp {
	struct ib_qp ibqp;
	struct siw_device *dev;
	bool user;
	kuid_t owner;			/* if @user */
	bool signal_all;
	bool stalled;			/* by the fault control */
	bool doomed;			/* being destroyed: no completions or events */

	/*
	 * Guards @state, @conn, the depths and the producing end of both queues.
	 * The consuming ends and @receive belong to @conn while it is set and
	 * the state is RTS, and to this lock otherwise.
	 */
	spinlock_t lock;
	enum ib_qp_state state;
	struct siw_conn *conn;
	u8 ord;
	u8 ird;
	u32 access;
	struct siw_sendq sq;
	struct siw_ring rq;
	struct siw_receive receive;

	struct work_struct notify_work;	/* for completions that posting makes */
	refcount_t refs;		/* the table's, iw_cm's and the connection's */
	struct completion unused;
};

static inline struct siw_cq *to_siw_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct siw_cq, ibcq);
}

static inline struct siw_srq *to_siw_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct siw_srq, ibsrq);
}

static inline struct siw_qp *to_siw_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct siw_qp, ibqp);
}

/* ring.c */
int siw_ring_create(struct siw_ring *ring, u32 wanted, size_t entry_size, size_t extra,
		    struct ib_udata *udata);
void siw_ring_destroy(struct siw_ring *ring);
int siw_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void siw_mmap_free(struct rdma_user_mmap_entry *entry);

/* cq.c */
int siw_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr, siw_cq_attrs *attrs);
int siw_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int siw_poll_cq(struct ib_cq *ibcq, int max, struct ib_wc *wc);
int siw_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);
bool siw_cq_push(struct ib_cq *ibcq, struct siw_qp *qp, const struct siw_completion *done);
int siw_status_from_ib(enum ib_wc_status status);
void siw_cq_notify(struct ib_cq *ibcq);
void siw_cq_forget(struct ib_cq *ibcq, struct siw_qp *qp);

/* recvq.c */
int siw_recvq_post(struct siw_ring *ring, const struct ib_recv_wr *wr,
		   const struct ib_recv_wr **bad_wr);
bool siw_recvq_take(struct siw_ring *ring, struct siw_receive *receive);
void siw_recvq_flush(struct siw_qp *qp, bool report);
int siw_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad_wr);

/* srq.c */
int siw_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata);
int siw_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		   struct ib_udata *udata);
int siw_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr);
int siw_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata);
int siw_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad_wr);
bool siw_srq_take(struct ib_srq *ibsrq, struct siw_receive *receive);

/* sendq.c */
int siw_sendq_create(struct siw_sendq *sq, u32 wanted, struct ib_udata *udata);
void siw_sendq_destroy(struct siw_sendq *sq);
struct siw_request *siw_sendq_take(struct siw_qp *qp, struct siw_sqe *sqe);
bool siw_sendq_retire(struct siw_qp *qp, u32 end);
void siw_sendq_flush(struct siw_qp *qp, bool report);
int siw_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		  const struct ib_send_wr **bad_wr);

static inline struct siw_request *siw_sendq_request(struct siw_sendq *sq, u32 index)
{
	return &sq->requests[index & (sq->ring.depth - 1)];
}

static inline bool siw_sendq_posted(struct siw_sendq *sq, u32 index)
{
	return READ_ONCE(siw_ring_at(&sq->ring, struct siw_sqe, index)->flags) & SIW_WQE_VALID;
}

/* The length of a posted request's first entry. The program can still change it. */
static inline u32 siw_sendq_length_hint(struct siw_sendq *sq, u32 index)
{
	return READ_ONCE(siw_ring_at(&sq->ring, struct siw_sqe, index)->sge[0].length);
}

/* qp.c */
int siw_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
int siw_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int siw_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		 struct ib_qp_init_attr *init);
int siw_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);
struct siw_qp *siw_qp_find(struct siw_device *dev, u32 qp_num);
void siw_qp_put(struct siw_qp *qp);
int siw_qp_attach(struct siw_qp *qp, struct siw_conn *conn);
void siw_qp_start(struct siw_qp *qp, u8 ord, u8 ird);
void siw_qp_detach(struct siw_qp *qp);
void siw_qp_flush_posted(struct siw_qp *qp);
void siw_qp_stop(struct siw_qp *qp);
void siw_qp_event(struct siw_qp *qp, enum ib_event_type type);

static inline void siw_qp_notify(struct siw_qp *qp)
{
	siw_cq_notify(qp->ibqp.recv_cq);
	siw_cq_notify(qp->ibqp.send_cq);
}

#endif
