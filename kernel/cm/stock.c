// SPDX-License-Identifier: GPL-2.0
/* The tie between an id and its stock id, in the two places where ib_cm gives no guarantee. */
#include <linux/rbtree.h>

#include "id.h"
#include "stock.h"

/*
 * ib_cm drops its reference before it reports a timeout, so that handler can run
 * after ib_destroy_cm_id(), with a pointer to freed memory. So a handler finds our
 * id by the pointer's value, and reads through it only once it is known to be ours.
 */
static struct rb_root lcm_ties;
static DEFINE_SPINLOCK(lcm_ties_lock);

static int lcm_tie_compare(const void *stock, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct lcm_id, tie)->stock;

	return (stock > other) - (stock < other);
}

static bool lcm_tie_less(struct rb_node *a, const struct rb_node *b)
{
	return lcm_tie_compare(rb_entry(a, struct lcm_id, tie)->stock, b) < 0;
}

void lcm_stock_tie(struct lcm_id *id, struct ib_cm_id *stock)
{
	lockdep_assert_held(&id->lock);
	id->stock = stock;
	spin_lock(&lcm_ties_lock);
	rb_add(&id->tie, &lcm_ties, lcm_tie_less);
	spin_unlock(&lcm_ties_lock);
}

/* Returns the stock id, if there is one, for the caller to destroy. */
struct ib_cm_id *lcm_stock_untie(struct lcm_id *id)
{
	struct ib_cm_id *stock = id->stock;

	lockdep_assert_held(&id->lock);
	if (!stock)
		return NULL;
	spin_lock(&lcm_ties_lock);
	rb_erase(&id->tie, &lcm_ties);
	spin_unlock(&lcm_ties_lock);
	id->stock = NULL;
	return stock;
}

/* Returns a reference to the id that is tied to this address, or NULL. */
struct lcm_id *lcm_stock_find(const struct ib_cm_id *stock)
{
	struct lcm_id *id;

	spin_lock(&lcm_ties_lock);
	id = rb_entry_safe(rb_find(stock, &lcm_ties, lcm_tie_compare), struct lcm_id, tie);
	if (id)
		kref_get(&id->ref);
	spin_unlock(&lcm_ties_lock);
	return id;
}

/*
 * A late timeout can also find that a new stock id has the address. But ib_cm ends
 * the exchange before it reports one, so an id that it is meant for shows that.
 */
bool lcm_stock_owns_event(struct lcm_id *id, const struct ib_cm_id *stock,
			  enum ib_cm_event_type event)
{
	enum ib_cm_state state;

	lockdep_assert_held(&id->lock);
	if (id->stock != stock)
		return false;
	state = READ_ONCE(stock->state);
	switch (event) {
	case IB_CM_REQ_ERROR:
		return id->state == LOOM_CM_REQ_SENT && state == IB_CM_IDLE;
	case IB_CM_REP_ERROR:
		return id->state == LOOM_CM_REP_SENT && state == IB_CM_IDLE;
	case IB_CM_SIDR_REQ_ERROR:
		return id->state == LOOM_CM_SIDR_REQ_SENT && state == IB_CM_IDLE;
	case IB_CM_DREQ_ERROR:
		return id->state == LOOM_CM_DREQ_SENT &&
		       (state == IB_CM_TIMEWAIT || state == IB_CM_IDLE);
	default:
		return true;
	}
}

/*
 * ib_cm lets a LAP or an APR in only if the stock id's lap_state expects it, but has
 * no call that sends one and sets that field. Nor can its lock be reached. Two of its
 * habits make a write without the lock safe:
 *
 * - Whenever a message makes it write the field, an event follows. Each event ends in
 *   lcm_stock_sync_lap(), which sets the value that our state calls for and not a step
 *   from the last one. So whoever wins a race, the field is right once the events are
 *   in, and a message that was dropped until then is repeated.
 * - Once it has let a LAP in, no message makes it write until we release that LAP.
 */
static enum ib_cm_lap_state lcm_lap_state_wanted(const struct lcm_id *id)
{
	if (id->state == LOOM_CM_LAP_SENT || id->establishing)
		return IB_CM_LAP_SENT;
	return id->had_lap ? IB_CM_LAP_IDLE : IB_CM_LAP_UNINIT;
}

static bool lcm_lap_is_peers(enum ib_cm_lap_state state)
{
	return state == IB_CM_LAP_RCVD || state == IB_CM_MRA_LAP_SENT;
}

/* Whether ib_cm has let in a LAP whose event is on its way, or whose answer is owed. */
bool lcm_stock_holds_lap(struct lcm_id *id)
{
	lockdep_assert_held(&id->lock);
	return lcm_lap_is_peers(READ_ONCE(id->stock->lap_state));
}

void lcm_stock_sync_lap(struct lcm_id *id)
{
	enum ib_cm_lap_state seen = READ_ONCE(id->stock->lap_state);
	enum ib_cm_lap_state wanted = lcm_lap_state_wanted(id);

	lockdep_assert_held(&id->lock);
	/* The LAP was released for an APR that could not be sent. */
	if (id->state == LOOM_CM_LAP_RCVD)
		wanted = IB_CM_LAP_RCVD;
	/* If this fails then ib_cm has written, and its event brings us back here. */
	if (seen != wanted && !lcm_lap_is_peers(seen))
		cmpxchg(&id->stock->lap_state, seen, wanted);
}

/* Lets the peer's next LAP in, or its repeat of this one. */
void lcm_stock_release_lap(struct lcm_id *id)
{
	id->had_lap = true;
	if (lcm_stock_holds_lap(id))
		WRITE_ONCE(id->stock->lap_state, lcm_lap_state_wanted(id));
}
