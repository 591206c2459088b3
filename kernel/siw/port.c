// SPDX-License-Identifier: GPL-2.0
/* A link's one port, which follows its network interface. */
#include <linux/ethtool.h>
#include <rdma/ib_mad.h>

#include "port.h"

#define DEFAULT_PKEY	0xffff

static bool port_is_up(struct siw_device *dev, struct net_device *netdev)
{
	return netdev && netif_running(netdev) && netif_carrier_ok(netdev) &&
	       !READ_ONCE(dev->forced_down);
}

static int query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct net_device *netdev = ib_device_get_netdev(ibdev, port);
	bool up = port_is_up(to_siw_device(ibdev), netdev);

	if (!netdev)
		return -ENODEV;
	*attr = (struct ib_port_attr) {
		.state = up ? IB_PORT_ACTIVE : IB_PORT_DOWN,
		.phys_state = up ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_DISABLED,
		.max_mtu = IB_MTU_4096,
		.active_mtu = ib_mtu_int_to_enum(READ_ONCE(netdev->mtu)),
		.phys_mtu = READ_ONCE(netdev->mtu),
		.gid_tbl_len = SIW_GIDS,
		.pkey_tbl_len = 1,
		.port_cap_flags = IB_PORT_CM_SUP,
		.max_msg_sz = SIW_MAX_MESSAGE,
		.active_width = IB_WIDTH_1X,
		.active_speed = IB_SPEED_SDR,
	};
	/* Asked of an interface that has no speed, the core would warn at every query. */
	if (netdev->ethtool_ops->get_link_ksettings)
		ib_get_eth_speed(ibdev, port, &attr->active_speed, &attr->active_width);
	dev_put(netdev);
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 port, struct ib_port_immutable *fixed)
{
	fixed->gid_tbl_len = SIW_GIDS;
	fixed->pkey_tbl_len = 1;
	fixed->core_cap_flags = RDMA_CORE_PORT_IWARP;
	return 0;
}

/* iWARP has no use for a GID, but programs take one whose low half is zero for a dead port. */
static int query_gid(struct ib_device *ibdev, u32 port, int index, union ib_gid *gid)
{
	memset(gid, 0, sizeof(*gid));
	memcpy(gid->raw, to_siw_device(ibdev)->mac, ETH_ALEN);
	if (!index)
		gid->global.interface_id = ibdev->node_guid;
	return 0;
}

/* Nor for a P_Key, but rdma_cm reads one to bind to a loopback address. */
static int query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;
	*pkey = DEFAULT_PKEY;
	return 0;
}

/* Only where rdma_cm finds a link by this address need the GIDs follow it. */
void siw_address_changed(struct siw_device *dev, struct net_device *netdev)
{
	struct ib_event event = {
		.device = &dev->ibdev,
		.element.port_num = SIW_PORT,
		.event = IB_EVENT_GID_CHANGE,
	};

	if (SIW_GIDS == 1 || netdev->addr_len != ETH_ALEN)
		return;
	memcpy(dev->mac, netdev->dev_addr, ETH_ALEN);
	ib_dispatch_event(&event);
}

void siw_port_changed(struct siw_device *dev)
{
	struct net_device *netdev = ib_device_get_netdev(&dev->ibdev, SIW_PORT);
	bool up = port_is_up(dev, netdev);
	struct ib_event event = {
		.device = &dev->ibdev,
		.element.port_num = SIW_PORT,
		.event = up ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	dev_put(netdev);
	if (atomic_xchg(&dev->port_up, up) != up)
		ib_dispatch_event(&event);
}

static const struct ib_device_ops port_ops = {
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
};

void siw_port_init(struct siw_device *dev, struct net_device *netdev)
{
	atomic_set(&dev->port_up, port_is_up(dev, netdev));
	ib_set_device_ops(&dev->ibdev, &port_ops);
}
