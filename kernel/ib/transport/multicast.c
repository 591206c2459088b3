// SPDX-License-Identifier: GPL-2.0
/* Multicast: the switch chooses the ports by LID, and each HCA its QPs by GID. */
#include "datagram.h"
#include "multicast.h"

/* ib_core destroys no QP that has one of these. */
struct attachment {
	struct list_head link;
	struct loomib_qp *qp;
	struct loomib_gid group;
	unsigned int times;	/* ib_core expects a detach for each attach */
};

static bool is_for(const struct attachment *attachment, struct loomib_gid group)
{
	return attachment->group.guid == group.guid && attachment->group.prefix == group.prefix;
}

static struct attachment *find(struct loomib_qp *qp, struct loomib_gid group)
{
	struct attachment *attachment;

	list_for_each_entry(attachment, &qp->adapter->attachments, link)
		if (attachment->qp == qp && is_for(attachment, group))
			return attachment;
	return NULL;
}

static bool has_room(struct loomib_adapter *adapter, struct loomib_gid group)
{
	struct attachment *attachment;
	unsigned int all = 0, members = 0;

	list_for_each_entry(attachment, &adapter->attachments, link) {
		all++;
		members += is_for(attachment, group);
	}
	return all < LOOMIB_MAX_ATTACHMENTS && members < LOOMIB_MAX_MEMBERS;
}

int loomib_multicast_attach(struct loomib_qp *qp, struct loomib_gid group)
{
	struct attachment *fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);
	struct loomib_adapter *adapter = qp->adapter;
	struct attachment *attachment;

	if (!fresh)
		return -ENOMEM;
	fresh->qp = qp;
	fresh->group = group;

	loomib_lock();
	attachment = find(qp, group);
	if (!attachment && has_room(adapter, group)) {
		swap(attachment, fresh);
		list_add_tail(&attachment->link, &adapter->attachments);
	}
	if (attachment)
		attachment->times++;
	loomib_unlock();
	kfree(fresh);
	return attachment ? 0 : -ENOMEM;
}

int loomib_multicast_detach(struct loomib_qp *qp, struct loomib_gid group)
{
	struct attachment *attachment;
	int err = -EINVAL;

	loomib_lock();
	attachment = find(qp, group);
	if (attachment) {
		err = 0;
		if (!--attachment->times) {
			list_del(&attachment->link);
			kfree(attachment);
		}
	}
	loomib_unlock();
	return err;
}

void loomib_take_multicast(struct loomib_adapter *adapter, struct subnet_port *port,
			   const struct loomib_packet *packet, const struct loom_span *payload)
{
	struct attachment *attachment;

	if (packet->service != LOOMIB_UD || !packet->global || packet->qpn != IB_MULTICAST_QPN)
		return;
	list_for_each_entry(attachment, &adapter->attachments, link) {
		if (is_for(attachment, packet->grh.destination) && loomib_qp_receives(attachment->qp) &&
		    loomib_qp_port(attachment->qp) == port) {
			struct loom_span copy = *payload;

			loomib_take_datagram(attachment->qp, port, packet, &copy);
		}
	}
}
