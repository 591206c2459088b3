// SPDX-License-Identifier: GPL-2.0
/* The QPs of each adapter: their numbers, their turns, and which one a packet is for. */
#include <linux/random.h>

#include "../link/drop.h"
#include "answer.h"
#include "completer.h"
#include "datagram.h"
#include "flight.h"
#include "migration.h"
#include "multicast.h"
#include "requester.h"
#include "responder.h"
#include "retry.h"
#include "transport.h"
#include "why.h"

/* Each port's QP0 and QP1 take table entries below the first ordinary number. */
#define FIRST_QPN	16
#define LAST_QPN	(IB_MULTICAST_QPN - 1)

struct loomib_adapter loomib_adapters[SUBNET_MAX_HCAS];

static u32 special_index(u32 port, u32 qpn)
{
	return port * 2 + qpn;
}

static struct loomib_qp *find_index(struct loomib_adapter *adapter, u32 index)
{
	struct loomib_qp **recent = &adapter->recent[index % LOOMIB_RECENT_QPS];

	if (unlikely(!*recent || (*recent)->index != index))
		*recent = xa_load(&adapter->qps, index);
	return *recent;
}

struct loomib_qp *loomib_qp_find(struct loomib_adapter *adapter, u32 qpn)
{
	return qpn >= FIRST_QPN ? find_index(adapter, qpn) : NULL;
}

static __cold void drop_stray(const struct loomib_qp *qp, const struct loomib_packet *packet)
{
	static const char * const types[] = { [LOOMIB_RC] = "RC", [LOOMIB_UC] = "UC", [LOOMIB_UD] = "UD" };

	if (!qp)
		loomib_link_drop(packet, LOOM_WHY_QPN, "the adapter at LID %u has no such QP",
				 packet->dlid);
	else if (qp->service != packet->service)
		loomib_why_refused(qp, packet, LOOM_WHY_QPN, "is a %s QP, which the sender is not",
				   types[qp->service]);
	else
		loomib_why_refused(qp, packet, LOOM_WHY_STATE, "is in %s, and not in RTR or RTS",
				   loom_state_name(qp->state));
}

void loomib_transport_receive(struct subnet_port *port, const struct loomib_packet *packet,
			      struct loom_span *payload)
{
	struct loomib_adapter *adapter = &loomib_adapters[port->node->index];
	const struct loomib_gid *gid = &packet->grh.destination;
	struct loomib_qp *qp;

	if (unlikely(subnet_is_multicast(packet->dlid))) {
		loomib_take_multicast(adapter, port, packet, payload);
		return;
	}
	if (packet->global && !subnet_owns_gid(port, gid->prefix, gid->guid)) {
		loomib_link_drop(packet, LOOM_WHY_GID,
				 "its GID is %016llx:%016llx, and the port at LID %u has %016llx:%016llx",
				 gid->prefix, gid->guid, packet->dlid, READ_ONCE(port->prefix),
				 READ_ONCE(port->guids[0]));
		return;
	}
	/* Only a QP0 reaches a QP0. */
	if (unlikely(packet->qpn <= 1 || packet->management))
		qp = packet->management == !packet->qpn ?
		     find_index(adapter, special_index(port->number, packet->qpn)) : NULL;
	else
		qp = loomib_qp_find(adapter, packet->qpn);

	if (unlikely(!qp || qp->service != packet->service || !loomib_qp_receives(qp)))
		drop_stray(qp, packet);
	else if (qp->service == LOOMIB_UD)
		loomib_take_datagram(qp, port, packet, payload);
	else if (!loomib_path_admits(qp, port, packet))
		return;
	else if (packet->kind >= LOOMIB_READ_RESPONSE)
		loomib_take_response(qp, packet, payload);
	else
		loomib_take_request(qp, packet, payload);
}

void loomib_transport_probed(struct subnet_port *port, u32 qpn)
{
	struct loomib_qp *qp = loomib_qp_find(&loomib_adapters[port->node->index], qpn);

	if (qp)
		loomib_answer_probe(qp);
}

void loomib_transport_echo(struct subnet_port *port, u32 qpn, u32 ticket)
{
	struct loomib_qp *qp = loomib_qp_find(&loomib_adapters[port->node->index], qpn);

	if (qp)
		loomib_retry_echo(qp, ticket);
}

/* A shared queue keeps its requests for the other QPs. Returns true if more may be left. */
static bool flush_receives(struct loomib_qp *qp)
{
	u32 left;

	for (left = LOOMIB_FLUSH_BATCH; left; left--) {
		if (qp->shares_receives ? !qp->responder.has_receive : !loomib_qp_take_receive(qp))
			return false;
		/* One record stands for all, or a deep queue would push its cause out of the trace. */
		if (left == LOOMIB_FLUSH_BATCH)
			loomib_why_qp(qp, LOOM_WHY_FLUSH, "is in ERR; its receives are flushed");
		loomib_qp_fail_receive(qp, IB_WC_WR_FLUSH_ERR);
	}
	return true;
}

static bool flush(struct loomib_qp *qp)
{
	bool more;

	/* A kernel client posts and then reads the state. Here it is the other way round. */
	smp_mb();
	more = loomib_flight_flush(qp);
	if (qp->state != IB_QPS_ERR)
		return more;
	if (flush_receives(qp) || more)
		return true;
	if (!qp->flushed)
		qp->host->flushed(qp);
	qp->flushed = true;
	return false;
}

static bool send_turn(struct loomib_task *task)
{
	struct loomib_qp *qp = container_of(task, struct loomib_qp, send_task);
	struct loomib_requester *r = &qp->requester;
	bool again = false;

	if (loomib_qp_sends(qp) && !qp->stalled)
		again = qp->service == LOOMIB_UD ? loomib_send_datagrams(qp) :
						   loomib_send_requests(qp);
	if (unlikely(qp->state >= IB_QPS_SQE))
		return flush(qp);
	if (unlikely(r->draining) && r->oldest == r->begun) {
		r->draining = false;
		if (r->reports_drain)
			qp->host->event(qp, IB_EVENT_SQ_DRAINED);
	}
	return again;
}

static bool answer_turn(struct loomib_task *task)
{
	return loomib_send_answers(container_of(task, struct loomib_qp, answer_task));
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	loomib_task_wake(&container_of(timer, struct loomib_qp, timer)->send_task);
	return HRTIMER_NORESTART;
}

void loomib_qp_enter(struct loomib_qp *qp, enum ib_qp_state state)
{
	struct loomib_requester *r = &qp->requester;

	if (state == IB_QPS_RESET) {
		/* QP0 and QP1 belong to their port. */
		u8 port = qp->number <= 1 ? qp->config.path.address.port : 0;

		qp->config = (struct loomib_config){ .path.address.port = port };
		memset(r, 0, sizeof(*r));
		memset(&qp->responder, 0, sizeof(qp->responder));
		qp->flushed = false;
	}
	r->draining = state == IB_QPS_SQD && (qp->state == IB_QPS_RTS || r->draining);
	WRITE_ONCE(qp->state, state);
	/* One that stayed parked through a reset would miss the doorbells of its next life. */
	if (state > IB_QPS_RTS || r->oldest != r->begun || qp->host->send_at(qp, r->begun) ||
	    READ_ONCE(qp->send_task.place) == LOOMIB_PARKED)
		loomib_task_wake(&qp->send_task);
}

/* Numbers go round, so that a new QP gets no old one's packets. */
static int reserve_number(struct loomib_qp *qp, const struct ib_qp_init_attr *init)
{
	struct loomib_adapter *adapter = qp->adapter;
	int err;

	if (init->qp_type == IB_QPT_SMI || init->qp_type == IB_QPT_GSI) {
		qp->number = init->qp_type == IB_QPT_GSI;
		qp->index = special_index(init->port_num, qp->number);
		qp->config.path.address.port = init->port_num;
		return xa_insert(&adapter->qps, qp->index, NULL, GFP_KERNEL);
	}
	err = xa_alloc_cyclic(&adapter->qps, &qp->index, NULL, XA_LIMIT(FIRST_QPN, LAST_QPN),
			      &adapter->next_qpn, GFP_KERNEL_ACCOUNT);
	qp->number = qp->index;
	return min(err, 0);
}

int loomib_qp_add(struct loomib_qp *qp, const struct ib_qp_init_attr *init, u32 receive_sges)
{
	static atomic64_t serials;
	u32 flights = 1;
	int err = -ENOMEM;

	qp->service = init->qp_type == IB_QPT_RC ? LOOMIB_RC :
		      init->qp_type == IB_QPT_UC ? LOOMIB_UC : LOOMIB_UD;
	if (qp->service == LOOMIB_RC)
		flights = roundup_pow_of_two(clamp(init->cap.max_send_wr, 1U, LOOMIB_MAX_FLIGHTS));
	qp->flight_mask = flights - 1;
	qp->pd = qp->ibqp->pd;
	qp->owner = loom_why_owner(qp->pd->uobject);
	qp->receive_pd = init->srq ? init->srq->pd : qp->pd;
	qp->serial = atomic64_inc_return(&serials);
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->shares_receives = init->srq;
	qp->send_task.turn = send_turn;
	qp->answer_task.turn = answer_turn;
	loom_hrtimer_setup(&qp->timer, timer_expired, HRTIMER_MODE_ABS);

	qp->flights = kmalloc_array(flights, sizeof(*qp->flights), GFP_KERNEL_ACCOUNT);
	qp->receive = kmalloc(struct_size(qp->receive, sge, receive_sges), GFP_KERNEL_ACCOUNT);
	if (qp->flights && qp->receive)
		err = reserve_number(qp, init);
	if (err) {
		kfree(qp->receive);
		kfree(qp->flights);
		return err;
	}
	/* A reserved index takes no more memory. */
	xa_store(&qp->adapter->qps, qp->index, qp, GFP_KERNEL_ACCOUNT);
	return 0;
}

void loomib_qp_remove(struct loomib_qp *qp)
{
	/* Once it is out of the table, and the turn that may have found it is over... */
	xa_erase(&qp->adapter->qps, qp->index);
	loomib_lock();
	qp->adapter->recent[qp->index % LOOMIB_RECENT_QPS] = NULL;
	loomib_task_stop(&qp->send_task);
	loomib_task_stop(&qp->answer_task);
	loomib_unlock();
	/* ...only its own turns could set the timer, so one cancel is final. */
	hrtimer_cancel(&qp->timer);
	kfree(qp->receive);
	kfree(qp->flights);
}

void loomib_transport_init(const struct loom_fault_ops *fault_ops)
{
	const u32 share = (LAST_QPN - FIRST_QPN) / SUBNET_MAX_HCAS;
	u32 i, start = get_random_u32() % share;

	for (i = 0; i < loomib_subnet.hca_count; i++) {
		struct loomib_adapter *adapter = &loomib_adapters[i];

		adapter->node = &loomib_subnet.hcas[i];
		loom_mr_table_init(&adapter->regions, false);
		xa_init_flags(&adapter->windows, XA_FLAGS_ACCOUNT);
		loom_fault_init(&adapter->fault, fault_ops);
		xa_init_flags(&adapter->qps, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
		/* Far apart, so that a QP's own number never passes for its peer's. */
		adapter->next_qpn = FIRST_QPN + i * share + start;
		INIT_LIST_HEAD(&adapter->attachments);
	}
}

void loomib_transport_exit(void)
{
	unsigned int i;

	for (i = 0; i < loomib_subnet.hca_count; i++) {
		loom_mr_table_destroy(&loomib_adapters[i].regions);
		xa_destroy(&loomib_adapters[i].windows);
		xa_destroy(&loomib_adapters[i].qps);
	}
}
