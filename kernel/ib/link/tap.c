// SPDX-License-Identifier: GPL-2.0
/*
 * A program at the far end of a port's cable. While debugfs's loom_ib/loomibN/portM
 * is open, all but the SMPs that leave the port go there and not to the switch.
 * A read gives one packet. What is written arrives at the port, back to back.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/skbuff.h>

#include "tap.h"
#include "wire.h"

#define MAX_UNREAD	4096
#define MAX_WRITE	SZ_64K

struct loomib_tap {
	struct subnet_port *port;
	struct sk_buff_head unread;
	wait_queue_head_t readable;
};

struct loomib_tap *loomib_taps[SUBNET_MAX_LINKS + 1];

static struct dentry *folder;

static struct sk_buff *serialise(const struct loomib_packet *packet, struct loom_span *payload)
{
	struct sk_buff *skb = alloc_skb(LOOMIB_MAX_HEADERS + ALIGN(packet->length, 4),
					GFP_ATOMIC | __GFP_NOWARN);

	if (!skb)
		return NULL;
	skb_put(skb, loomib_wire_build(skb->data, packet));
	loom_span_read(payload, skb_put(skb, packet->length), packet->length);
	skb_put_zero(skb, -packet->length & 3);
	return skb;
}

void loomib_tap_send(struct loomib_tap *tap, const struct loomib_packet *run,
		     struct loom_span *payload)
{
	struct loomib_packet one;
	struct sk_buff *skb;
	u32 i;

	for (i = 0; i < run->count && skb_queue_len_lockless(&tap->unread) < MAX_UNREAD; i++) {
		loomib_wire_cut(run, i, &one);
		skb = serialise(&one, payload);
		if (!skb)
			break;
		skb_queue_tail(&tap->unread, skb);
	}
	subnet_count(tap->port, SUBNET_XMIT_DISCARDS, run->count - i);
	wake_up_interruptible(&tap->readable);
}

static ssize_t tap_read(struct file *file, char __user *to, size_t room, loff_t *position)
{
	struct loomib_tap *tap = file->private_data;
	struct sk_buff *skb;
	ssize_t len;

	while (!(skb = skb_dequeue(&tap->unread))) {
		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(tap->readable,
					     !skb_queue_empty_lockless(&tap->unread)))
			return -ERESTARTSYS;
	}
	len = skb->len > room ? -EMSGSIZE : copy_to_user(to, skb->data, skb->len) ? -EFAULT : 0;
	if (len) {
		skb_queue_head(&tap->unread, skb);
		return len;
	}
	len = skb->len;
	consume_skb(skb);
	return len;
}

/* Returns the bytes used, which is 0 if they are no packet. */
static size_t arrive(struct subnet_port *port, const u8 *data, size_t len)
{
	struct loomib_packet packet;
	const u8 *bytes;

	len = loomib_wire_parse(data, len, &packet, &bytes);
	if (!len || packet.management)
		return 0;
	loomib_arrive(port, &packet, bytes);
	return len;
}

static ssize_t tap_write(struct file *file, const char __user *from, size_t len, loff_t *position)
{
	struct loomib_tap *tap = file->private_data;
	size_t done = 0, used;
	u8 *data;

	if (len > MAX_WRITE)
		return -EMSGSIZE;
	data = vmemdup_user(from, len);
	if (IS_ERR(data))
		return PTR_ERR(data);
	loomib_lock();
	while ((used = arrive(tap->port, data + done, len - done)))
		done += used;
	loomib_unlock();
	kvfree(data);
	return done ? (ssize_t)done : -EINVAL;
}

static __poll_t tap_poll(struct file *file, poll_table *wait)
{
	struct loomib_tap *tap = file->private_data;

	poll_wait(file, &tap->readable, wait);
	return EPOLLOUT | (skb_queue_empty_lockless(&tap->unread) ? 0 : EPOLLIN);
}

static int tap_open(struct inode *inode, struct file *file)
{
	struct loomib_tap *tap = kzalloc(sizeof(*tap), GFP_KERNEL_ACCOUNT);
	bool taken;

	if (!tap)
		return -ENOMEM;
	tap->port = inode->i_private;
	skb_queue_head_init(&tap->unread);
	init_waitqueue_head(&tap->readable);

	loomib_lock();
	taken = loomib_taps[tap->port->link];
	if (!taken)
		loomib_taps[tap->port->link] = tap;
	loomib_unlock();
	if (taken) {
		kfree(tap);
		return -EBUSY;
	}
	file->private_data = tap;
	return stream_open(inode, file);
}

static int tap_release(struct inode *inode, struct file *file)
{
	struct loomib_tap *tap = file->private_data;

	loomib_lock();
	loomib_taps[tap->port->link] = NULL;
	loomib_unlock();
	skb_queue_purge(&tap->unread);
	kfree(tap);
	return 0;
}

static const struct file_operations tap_operations = {
	.owner = THIS_MODULE,
	.open = tap_open,
	.release = tap_release,
	.read = tap_read,
	.write = tap_write,
	.poll = tap_poll,
};

void loomib_tap_init(void)
{
	unsigned int i, number;
	char name[24];

	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	for (i = 0; i < loomib_subnet.hca_count; i++) {
		struct subnet_node *node = &loomib_subnet.hcas[i];
		struct dentry *ports;

		snprintf(name, sizeof(name), "loomib%u", i);
		ports = debugfs_create_dir(name, folder);
		for (number = 1; number <= node->port_count; number++) {
			snprintf(name, sizeof(name), "port%u", number);
			debugfs_create_file(name, 0600, ports, subnet_port(node, number),
					    &tap_operations);
		}
	}
}

/* An open file holds the module. */
void loomib_tap_exit(void)
{
	debugfs_remove(folder);
}
