/* SPDX-License-Identifier: GPL-2.0 */
/*
 * loom_cm is a layer over ib_cm, called "stock" here, which runs the protocol.
 * It adds what ib_cm lacks: listeners on all devices that share a service ID,
 * a safe destroy, LAP, APR and MRA senders, and the connection's paths.
 *
 * Lock order: a listener's gate, its new id's gate, lcm_id.lock, lcm_registry.
 * ib_destroy_cm_id() waits for handlers that take all of these, so none is held
 * around it, unless the stock id has never sent or listened.
 */
#ifndef LOOM_CM_ID_H
#define LOOM_CM_ID_H

#include <linux/kref.h>
#include <linux/rbtree_types.h>
#include <linux/semaphore.h>
#include <loom/cm.h>
#include <rdma/ib_cm.h>

#define LCM_MAX_24_BITS 0xffffff
#define LCM_MAX_TIME 31

#define LCM_IN(state) BIT(LOOM_CM_##state)
#define LCM_CONNECTED (LCM_IN(ESTABLISHED) | LCM_IN(LAP_SENT) | LCM_IN(LAP_RCVD))

#define lcm_is_zero(object) (!memchr_inv(&(object), 0, sizeof(object)))

struct lcm_device;
struct lcm_service;

/* A path as a QP or an address handle needs it. Holds no GID reference. */
struct lcm_route {
	struct rdma_ah_attr ah;		/* port 0: no route */
	u16 pkey_index;
	u8 timeout;
};

struct lcm_id {
	struct loom_cm_id pub;
	struct kref ref;
	struct net *net;
	struct mem_cgroup *memcg;	/* pays for what the peer makes us allocate */
	struct work_struct teardown;

	/*
	 * Held while an event is handled; guards caller and dead. No mutex,
	 * because a callback that destroys another id nests two of them.
	 */
	struct semaphore gate;
	struct task_struct *caller;
	bool dead;

	/* Under lcm_registry: in lcm_device.ids, or in lcm_service.listeners. */
	struct list_head node;

	struct mutex lock;		/* guards the rest */
	enum loom_cm_state state;	/* follows the stock id's as its events arrive */
	bool removed;
	struct lcm_service *service;
	struct loom_cm_listen listen;
	struct lcm_device *dev;
	struct ib_cm_id *stock;
	struct rb_node tie;		/* for stock.c, while there is a stock id */
	bool establishing;		/* established() awaits its event */
	bool had_lap;

	u32 port;
	struct lcm_route route, alternate, proposed;
	bool migrated;			/* ib_cm still sends along the first path */
	struct ib_qp_attr qp;		/* all but the paths */
	int qp_masks[IB_QPS_RTS + 1];
	u16 pkey;
	u8 cm_timeout, cm_retries;

	__be64 peer_tid;		/* of the message that we owe an answer */
	__be64 own_tid;			/* of our last request */
	struct ib_mad_send_buf *request;	/* being repeated by the MAD layer */
};

static inline struct lcm_id *to_lcm(struct loom_cm_id *pub)
{
	return container_of(pub, struct lcm_id, pub);
}

static inline bool lcm_has_route(const struct lcm_route *route)
{
	return route->ah.port_num;
}

static inline bool lcm_data_fits(const void *data, size_t len, size_t room)
{
	return len <= room && (data || !len);
}

void lcm_id_put(struct lcm_id *id);
int lcm_id_lock_in(struct lcm_id *id, unsigned int states);
void lcm_id_status(struct lcm_id *id, struct loom_cm_status *status);
void lcm_query_id(struct loom_cm_id *pub, struct loom_cm_status *status);
void lcm_gate_enter(struct lcm_id *id);
void lcm_gate_leave(struct lcm_id *id);
void lcm_deliver(struct lcm_id *id, const struct loom_cm_event *event);
struct loom_cm_id *lcm_create_id(struct net *net, loom_cm_callback callback, void *context);

#endif
