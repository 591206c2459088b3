// SPDX-License-Identifier: GPL-2.0
/* Takes frames apart, one in each turn. Nothing in them is trusted. */
#include "inflow.h"
#include "outflow.h"
#include "training.h"
#include "wire.h"

/* Several times what a fabric that keeps to its window sends. */
#define MAX_UNREAD	(4 * TRUNK_WINDOW / TRUNK_LEAST_COST)

static struct sk_buff_head unread;
static struct loomib_task inflow_task;

/* loomib_lock() guards these. */
static bool started;
static struct trunk_header last;
static bool last_is_uncredited;
static u8 joined[LOOMIB_MAX_PACKET];	/* for a record that lies in two pieces of its frame */

static void take_packet(struct subnet_port *port, const u8 *data, u32 length)
{
	struct loomib_packet packet;
	const u8 *bytes;

	if (loomib_wire_parse(data, length, &packet, &bytes))
		loomib_arrive(port, &packet, bytes);
	else
		subnet_count(port, SUBNET_RCV_ERRORS, 1);
}

static void take_record(const struct trunk_record *record, const void *body, u32 length)
{
	const struct trunk_probe *probe = body;
	struct subnet_port *port;

	if (record->kind == TRUNK_WIRING && length == sizeof(struct trunk_wiring))
		loomib_training_take(body);
	if (record->kind == TRUNK_PAUSE && length == sizeof(struct trunk_pause))
		loomib_outflow_pause(body);
	if (!started || record->port >= loomib_subnet.link_count)
		return;

	port = &loomib_subnet.hca_ports[record->port];
	if (record->kind == TRUNK_PACKET)
		take_packet(port, body, length);
	else if (record->kind == TRUNK_PROBE && length == sizeof(*probe))
		loomib_above.probed(port, be32_to_cpu(probe->far_qpn));
	else if (record->kind == TRUNK_ECHO && length == sizeof(*probe))
		loomib_above.echo(port, be32_to_cpu(probe->qpn), be32_to_cpu(probe->ticket));
	else if (record->kind == TRUNK_LOST)
		subnet_count(port, SUBNET_SYMBOL_ERRORS, 1);
	else if (record->kind == TRUNK_SPOILED)
		subnet_count(port, SUBNET_RCV_ERRORS, 1);
}

static void take_frame(const struct sk_buff *skb)
{
	u32 at = sizeof(last), length;
	struct trunk_record record;
	const void *body;

	if (skb_copy_bits(skb, 0, &last, sizeof(last)) || !loomib_outflow_accepts(&last))
		return;
	last_is_uncredited = true;
	while (!skb_copy_bits(skb, at, &record, sizeof(record)) && record.kind != TRUNK_PADDING) {
		at += sizeof(record);
		length = be16_to_cpu(record.length);
		body = length <= sizeof(joined) ? skb_header_pointer(skb, at, length, joined) : NULL;
		if (!body)
			return;
		take_record(&record, body, length);
		at += length;
	}
}

/* A frame is credited in the next turn, behind those of the responders that it woke. */
static bool inflow_turn(struct loomib_task *task)
{
	struct sk_buff *skb = skb_dequeue(&unread);

	if (last_is_uncredited)
		loomib_outflow_credit(&last);
	last_is_uncredited = false;
	if (!skb)
		return false;
	take_frame(skb);
	consume_skb(skb);
	return true;
}

int loomib_inflow_receive(struct sk_buff *skb, struct net_device *netdev, struct packet_type *type,
			  struct net_device *first_netdev)
{
	skb = skb_share_check(skb, GFP_ATOMIC);
	if (!skb || skb_queue_len_lockless(&unread) >= MAX_UNREAD) {
		kfree_skb(skb);
		return NET_RX_DROP;
	}
	skb->dev = NULL;
	skb_queue_tail(&unread, skb);
	loomib_task_wake(&inflow_task);
	return NET_RX_SUCCESS;
}

void loomib_inflow_init(void)
{
	skb_queue_head_init(&unread);
	inflow_task.turn = inflow_turn;
}

void loomib_inflow_start(void)
{
	started = true;
}

void loomib_inflow_exit(void)
{
	loomib_task_stop(&inflow_task);
	skb_queue_purge(&unread);
}
