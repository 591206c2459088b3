// SPDX-License-Identifier: GPL-2.0
/* Gathers records into frames, and keeps the account of what may be sent. */
#include <linux/etherdevice.h>
#include <linux/random.h>

#include "drop.h"
#include "outflow.h"
#include "wire.h"

/* A frame is one piece of memory, so it begins small, and the next of a burst is twice as large. */
#define FIRST_ROOM	1536
#define MAX_UNCREDITED	(8 * TRUNK_WINDOW)

static bool flush_turn(struct loomib_task *task);
static struct loomib_task flush_task = { .turn = flush_turn };

static struct session {
	struct net_device *netdev;
	__be32 name;
	struct sk_buff *frame;	/* that is being filled */
	u32 room;		/* that it was given */
	u16 number, expected;	/* of the next frame in each direction */
	u32 sent, credited;	/* ours, and how much of that the fabric has dealt with */
	u32 done, reported;	/* the same of the fabric's, and how much of that it knows of */
	bool owes_credit;
	bool is_blocked;
	DECLARE_BITMAP(paused, 2 << 16);
} session;

u32 loomib_outflow_mtu(void)
{
	return session.netdev ? min_t(u32, READ_ONCE(session.netdev->mtu), TRUNK_MAX_MTU) : 0;
}

static struct sk_buff *new_frame(u32 room)
{
	u32 head = LL_RESERVED_SPACE(session.netdev);
	struct sk_buff *skb = alloc_skb(head + room, GFP_ATOMIC | __GFP_NOWARN);

	if (!skb)
		return NULL;
	skb_reserve(skb, head);
	skb_reset_network_header(skb);
	skb_put(skb, sizeof(struct trunk_header));
	session.room = room;
	return skb;
}

static void transmit(void)
{
	struct sk_buff *skb = session.frame;
	struct net_device *netdev = session.netdev;

	if (skb->len > sizeof(struct trunk_header))
		session.sent += max_t(u32, skb->len, TRUNK_LEAST_COST);
	*(struct trunk_header *)skb->data = (struct trunk_header){
		.version = TRUNK_VERSION,
		.number = cpu_to_be16(session.number++),
		.session = session.name,
		.sent = cpu_to_be32(session.sent),
		.credit = cpu_to_be32(session.done),
	};
	session.reported = session.done;
	session.owes_credit = false;
	session.frame = NULL;

	skb->dev = netdev;
	skb->protocol = htons(TRUNK_ETHERTYPE);
	eth_header(skb, netdev, TRUNK_ETHERTYPE, netdev->broadcast, NULL, skb->len);
	dev_queue_xmit(skb);
}

static bool flush_turn(struct loomib_task *task)
{
	if (!session.frame && session.owes_credit)
		session.frame = new_frame(sizeof(struct trunk_header));
	if (session.frame)
		transmit();
	session.room = 0;
	return false;
}

/* @coming is how much the caller will add, with this record. */
static void *add(enum trunk_kind kind, const struct subnet_port *port, u32 length, u32 coming)
{
	u32 size = sizeof(struct trunk_record) + length, least = sizeof(struct trunk_header) + size;
	struct trunk_record *record;
	u32 wanted;

	if (session.frame && session.frame->len + size > session.room)
		transmit();
	if (!session.frame) {
		/* What flow control cannot hold, such as SMPs, must not pile up either. */
		if (least > loomib_outflow_mtu() || session.sent - session.credited > MAX_UNCREDITED)
			return NULL;
		wanted = max3(least + coming, 2 * session.room, (u32)FIRST_ROOM);
		session.frame = new_frame(max(least, min(wanted, loomib_outflow_mtu()))) ?:
				new_frame(least);
		if (!session.frame)
			return NULL;
		loomib_task_wake(&flush_task);
	}
	record = skb_put(session.frame, size);
	*record = (struct trunk_record){ kind, port ? port->link - 1 : 0, cpu_to_be16(length) };
	return record + 1;
}

void *loomib_outflow_add(enum trunk_kind kind, const struct subnet_port *port, u32 length)
{
	return add(kind, port, length, 0);
}

void loomib_outflow_send(struct subnet_port *from, const struct loomib_packet *run,
			 struct loom_span *payload)
{
	struct loomib_packet one;
	u32 i, length;
	u8 *at;

	for (i = 0; i < run->count; i++) {
		loomib_wire_cut(run, i, &one);
		length = loomib_packet_bytes(&one) - LOOMIB_ICRC_BYTES;
		at = add(TRUNK_PACKET, from, length,
			 (run->count - i - 1) * (length + sizeof(struct trunk_record)));
		if (!at)
			break;
		at += loomib_wire_build(at, &one);
		loom_span_read(payload, at, one.length);
		memset(at + one.length, 0, -one.length & 3);
	}
	if (unlikely(i != run->count)) {
		subnet_count(from, SUBNET_XMIT_DISCARDS, run->count - i);
		loomib_link_drop(run, LOOM_WHY_CABLE, "the trunk to loom-fabric takes nothing");
	}
}

static bool window_is_open(void)
{
	return session.sent - session.credited < TRUNK_WINDOW;
}

bool loomib_outflow_blocks(u16 dlid, bool datagram)
{
	if (window_is_open() && !test_bit(2 * dlid + datagram, session.paused))
		return false;
	session.is_blocked = true;
	return true;
}

static void unblock(void)
{
	if (session.is_blocked)
		loomib_engine_resume();
	session.is_blocked = false;
}

void loomib_outflow_pause(const struct trunk_pause *pause)
{
	__assign_bit(2 * be16_to_cpu(pause->dlid) + !!pause->datagrams, session.paused, pause->paused);
	if (!pause->paused)
		unblock();
}

bool loomib_outflow_accepts(const struct trunk_header *header)
{
	bool was_open = window_is_open();
	u32 credit = be32_to_cpu(header->credit);

	if (!session.netdev || header->version != TRUNK_VERSION || header->session != session.name)
		return false;
	if (credit - session.credited <= session.sent - session.credited)
		session.credited = credit;
	/* A frame that was lost may have ended a pause. */
	if (be16_to_cpu(header->number) != session.expected) {
		bitmap_zero(session.paused, 2 << 16);
		was_open = false;
	}
	session.expected = be16_to_cpu(header->number) + 1;
	if (!was_open && window_is_open())
		unblock();
	return true;
}

void loomib_outflow_credit(const struct trunk_header *header)
{
	if (!session.netdev || header->session != session.name)
		return;
	session.done = be32_to_cpu(header->sent);
	if (header->flags & TRUNK_WANTS_CREDIT || session.done - session.reported >= TRUNK_WINDOW / 4) {
		session.owes_credit = true;
		loomib_task_wake(&flush_task);
	}
}

void loomib_outflow_restart(struct net_device *netdev)
{
	if (session.frame)
		transmit();
	unblock();
	memset(&session, 0, sizeof(session));
	session.netdev = netdev;
	session.name = cpu_to_be32(get_random_u32() | 1);
}

void loomib_outflow_exit(void)
{
	loomib_outflow_restart(NULL);
	loomib_task_stop(&flush_task);
}
