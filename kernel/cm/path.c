// SPDX-License-Identifier: GPL-2.0
/* From a consumer's path to a local port, and to what ib_cm and QPs need. */
#include <rdma/ib_cache.h>

#include "device.h"
#include "id.h"
#include "path.h"

bool lcm_path_valid(const struct loom_cm_path *path)
{
	return lcm_is_zero(path->reserved) && path->flow_label <= IB_GRH_FLOWLABEL_MASK &&
	       path->sl <= 15 && path->mtu >= IB_MTU_256 && path->mtu <= IB_MTU_4096 &&
	       path->rate <= 63 && path->packet_life_time <= LCM_MAX_TIME &&
	       !lcm_is_zero(path->sgid) && !lcm_is_zero(path->dgid) && path->dgid[0] != 0xff;
}

static bool lcm_lid_is_unicast(u16 lid)
{
	return lid && lid < be16_to_cpu(IB_MULTICAST_LID_BASE);
}

/* A RoCE GID belongs to the namespace of its network device; any other to all. */
bool lcm_gid_in_net(const struct ib_gid_attr *gid, struct net *net)
{
	struct net_device *netdev;
	bool inside;

	if (!rdma_protocol_roce(gid->device, gid->port_num))
		return true;
	rcu_read_lock();
	netdev = rdma_read_gid_attr_ndev_rcu(gid);
	inside = !IS_ERR(netdev) && net_eq(dev_net(netdev), net);
	rcu_read_unlock();
	return inside;
}

/* Returns a reference to the device's entry for a GID, or NULL. */
static const struct ib_gid_attr *lcm_find_gid(struct lcm_device *dev, const void *raw,
					      enum ib_gid_type type)
{
	const struct ib_gid_attr *entry;
	union ib_gid gid;

	memcpy(&gid, raw, sizeof(gid));
	entry = rdma_find_gid(dev->ib, &gid, type, NULL);
	if (IS_ERR(entry))
		return NULL;
	if (dev->agents[entry->port_num])
		return entry;
	rdma_put_gid_attr(entry);
	return NULL;
}

/* Whether one of the device's InfiniBand ports has the GID. */
bool lcm_device_has_gid(struct lcm_device *dev, const union ib_gid *gid)
{
	const struct ib_gid_attr *entry = lcm_find_gid(dev, gid, IB_GID_TYPE_IB);

	if (entry)
		rdma_put_gid_attr(entry);
	return entry;
}

static int lcm_path_to_sa(const struct loom_cm_path *path, const struct ib_gid_attr *gid,
			  struct sa_path_rec *rec)
{
	*rec = (struct sa_path_rec){
		.flow_label = cpu_to_be32(path->flow_label),
		.hop_limit = path->hop_limit,
		.traffic_class = path->traffic_class,
		.reversible = 1,
		.pkey = cpu_to_be16(path->pkey),
		.sl = path->sl,
		.mtu = path->mtu,
		.rate = path->rate,
		.packet_life_time = path->packet_life_time,
	};
	memcpy(&rec->sgid, path->sgid, sizeof(rec->sgid));
	memcpy(&rec->dgid, path->dgid, sizeof(rec->dgid));

	if (rdma_protocol_roce(gid->device, gid->port_num)) {
		rec->rec_type = sa_conv_gid_to_pathrec_type(gid->gid_type);
		return 0;
	}
	if (!lcm_lid_is_unicast(path->slid) || !lcm_lid_is_unicast(path->dlid))
		return -EINVAL;
	rec->rec_type = SA_PATH_REC_TYPE_IB;
	sa_path_set_slid(rec, path->slid);
	sa_path_set_dlid(rec, path->dlid);
	return 0;
}

/* ib_cm expects the next hop's MAC in the path. Making an address handle finds it. */
static int lcm_resolve_mac(struct lcm_device *dev, struct lcm_source *source)
{
	u32 port = source->gid->port_num;
	struct rdma_ah_attr attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = port };
	struct sa_path_rec *rec = &source->rec;
	struct ib_ah *ah;

	rdma_ah_set_grh(&attr, &rec->dgid, 0, source->gid->index, rec->hop_limit, 0);
	ah = rdma_create_user_ah(dev->agents[port]->qp->pd, &attr, NULL);
	if (IS_ERR(ah))
		return PTR_ERR(ah) == -ENOMEM ? -ENOMEM : -EHOSTUNREACH;
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);

	sa_path_set_dmac(rec, attr.roce.dmac);
	if (!rec->hop_limit)
		rec->hop_limit = attr.grh.hop_limit;
	return 0;
}

/* Binds the id to the first device that has the GID, and returns a reference to that. */
static const struct ib_gid_attr *lcm_bind_by_gid(struct lcm_id *id, __be64 node_guid,
						 const u8 *sgid)
{
	static const enum ib_gid_type types[] = {
		IB_GID_TYPE_IB, IB_GID_TYPE_ROCE_UDP_ENCAP, IB_GID_TYPE_ROCE
	};
	const struct ib_gid_attr *gid;
	struct lcm_device *dev;
	int i;

	list_for_each_entry(dev, &lcm_devices, node) {
		if ((node_guid && node_guid != dev->ib->node_guid) ||
		    !rdma_dev_access_netns(dev->ib, id->net))
			continue;
		for (i = 0; i < ARRAY_SIZE(types); i++) {
			gid = lcm_find_gid(dev, sgid, types[i]);
			if (!gid)
				continue;
			if (lcm_gid_in_net(gid, id->net) && !lcm_device_bind(dev, id))
				return gid;
			rdma_put_gid_attr(gid);
		}
	}
	return NULL;
}

/*
 * Finds the port that a request leaves from and binds the id to its device.
 * Also after an error the caller puts source->gid, if set, and may unbind.
 */
int lcm_source_get(struct lcm_id *id, __be64 node_guid, const struct loom_cm_path *path,
		   struct lcm_source *source)
{
	u16 pkey_index;
	int ret;

	mutex_lock(&lcm_registry);
	source->gid = lcm_bind_by_gid(id, node_guid, path->sgid);
	mutex_unlock(&lcm_registry);
	if (!source->gid)
		return -EADDRNOTAVAIL;
	id->port = source->gid->port_num;

	if (ib_find_cached_pkey(id->dev->ib, id->port, path->pkey, &pkey_index))
		return -EINVAL;
	ret = lcm_path_to_sa(path, source->gid, &source->rec);
	if (!ret && sa_path_is_roce(&source->rec))
		ret = lcm_resolve_mac(id->dev, source);
	return ret;
}

/* The ACK timeout covers a round trip and the adapter's delay: twice the longer will do. */
static u8 lcm_ack_timeout(struct ib_device *device, u8 packet_life_time)
{
	int longer = max_t(int, packet_life_time + 1, device->attrs.local_ca_ack_delay);

	return min(longer + 1, LCM_MAX_TIME);
}

/* An alternate path leaves from an InfiniBand port of the id's own device. */
int lcm_alternate_init(struct lcm_id *id, const struct loom_cm_path *path,
		       struct sa_path_rec *rec, struct lcm_route *route)
{
	const struct ib_gid_attr *gid = lcm_find_gid(id->dev, path->sgid, IB_GID_TYPE_IB);
	struct ib_device *device = id->dev->ib;
	int ret;

	if (!gid)
		return -EADDRNOTAVAIL;
	ret = lcm_path_to_sa(path, gid, rec);
	if (!ret && ib_find_cached_pkey(device, gid->port_num, path->pkey, &route->pkey_index))
		ret = -EINVAL;
	if (!ret)
		ret = ib_init_ah_attr_from_path(device, gid->port_num, rec, &route->ah, gid);
	if (!ret) {
		/* This drops the GID reference and keeps the index. */
		rdma_destroy_ah_attr(&route->ah);
		route->timeout = lcm_ack_timeout(device, path->packet_life_time);
	}
	rdma_put_gid_attr(gid);
	return ret;
}
