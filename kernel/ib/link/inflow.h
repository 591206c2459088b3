/* SPDX-License-Identifier: GPL-2.0 */
/* What comes in on the trunk. */
#ifndef LOOMIB_INFLOW_H
#define LOOMIB_INFLOW_H

#include <linux/netdevice.h>

void loomib_inflow_init(void);
/* Fits struct packet_type. */
int loomib_inflow_receive(struct sk_buff *skb, struct net_device *netdev, struct packet_type *type,
			  struct net_device *first_netdev);
/* Hold loomib_lock() for these. Packets are dropped until the layer above is ready for them. */
void loomib_inflow_start(void);
/* No frame may come any more. */
void loomib_inflow_exit(void);

#endif
