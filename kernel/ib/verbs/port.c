// SPDX-License-Identifier: GPL-2.0
/* An HCA's ports as the verbs see them. ib_core has checked each port number. */
#include "../link/management.h"
#include "port.h"

static struct subnet_port *port_of(struct ib_device *ibdev, u32 number)
{
	return subnet_port(loomib_adapter_of(ibdev)->node, number);
}

static int query_port(struct ib_device *ibdev, u32 number, struct ib_port_attr *attr)
{
	const struct subnet_port *port = port_of(ibdev, number);
	unsigned long flags = loomib_subnet_lock();

	/* The verbs number states, widths, speeds and MTUs as PortInfo does. */
	*attr = (struct ib_port_attr){
		.subnet_prefix = port->prefix,
		.state = port->state,
		.phys_state = subnet_phys_state(port),
		.max_mtu = IB_MTU_4096,
		.active_mtu = port->mtu,
		.active_width = port->width,
		.active_speed = port->speed,
		.gid_tbl_len = SUBNET_GUIDS,
		.pkey_tbl_len = SUBNET_PKEYS,
		.port_cap_flags = port->capabilities,
		.port_cap_flags2 = port->more_capabilities,
		.max_msg_sz = LOOMIB_MAX_MESSAGE,
		.bad_pkey_cntr = port->pkey_violations,
		.qkey_viol_cntr = port->qkey_violations,
		.lid = port->lid,
		.lmc = port->lmc,
		.sm_lid = port->sm_lid,
		.sm_sl = port->sm_sl,
		.subnet_timeout = port->subnet_timeout,
		.max_vl_num = SUBNET_EIGHT_LANES,
	};
	loomib_subnet_unlock(flags);
	return 0;
}

static int modify_port(struct ib_device *ibdev, u32 number, int mask,
		       struct ib_port_modify *modify)
{
	struct subnet_port *port = port_of(ibdev, number);
	unsigned long flags;

	if (mask & ~IB_PORT_RESET_QKEY_CNTR)
		return -EOPNOTSUPP;
	flags = loomib_subnet_lock();
	if (mask)
		port->qkey_violations = 0;
	subnet_set_capabilities(&loomib_subnet.net, port,
				(port->capabilities | modify->set_port_cap_mask) &
				~modify->clr_port_cap_mask);
	loomib_subnet_unlock(flags);
	return 0;
}

static int query_gid(struct ib_device *ibdev, u32 number, int index, union ib_gid *gid)
{
	const struct subnet_port *port = port_of(ibdev, number);
	unsigned long flags;

	if (index < 0 || index >= SUBNET_GUIDS)
		return -EINVAL;
	flags = loomib_subnet_lock();
	/* An unused entry is all zero. */
	gid->global.subnet_prefix = cpu_to_be64(port->guids[index] ? port->prefix : 0);
	gid->global.interface_id = cpu_to_be64(port->guids[index]);
	loomib_subnet_unlock(flags);
	return 0;
}

static int query_pkey(struct ib_device *ibdev, u32 number, u16 index, u16 *pkey)
{
	if (index >= SUBNET_PKEYS)
		return -EINVAL;
	*pkey = READ_ONCE(port_of(ibdev, number)->pkeys[index]);
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 number,
			      struct ib_port_immutable *immutable)
{
	immutable->pkey_tbl_len = SUBNET_PKEYS;
	immutable->gid_tbl_len = SUBNET_GUIDS;
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int process_mad(struct ib_device *ibdev, int flags, u32 number, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	return IB_MAD_RESULT_SUCCESS | loomib_management_process(port_of(ibdev, number), in, out);
}

const struct ib_device_ops loomib_port_ops = {
	.get_port_immutable = get_port_immutable,
	.modify_port = modify_port,
	.process_mad = process_mad,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.query_port = query_port,
};
