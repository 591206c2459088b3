// SPDX-License-Identifier: GPL-2.0
/* The device's commands. The table checks the messages; this file checks the rest. */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "api.h"
#include "file.h"
#include "ioctl.h"
#include "privilege.h"

union lcm_arg {
	struct loom_cm_version version;
	struct loom_cm_id_cmd id;
	struct loom_cm_context_cmd context;
	struct loom_cm_query_cmd query;
	struct loom_cm_listen_cmd listen;
	struct loom_cm_send_cmd send;
	struct loom_cm_req_cmd req;
	struct loom_cm_rep_cmd rep;
	struct loom_cm_rej_cmd rej;
	struct loom_cm_mra_cmd mra;
	struct loom_cm_lap_cmd lap;
	struct loom_cm_apr_cmd apr;
	struct loom_cm_sidr_req_cmd sidr_req;
	struct loom_cm_sidr_rep_cmd sidr_rep;
	struct loom_cm_qp_attr_cmd qp_attr;
};

struct lcm_call {
	struct lcm_file *file;
	struct lcm_handle *handle;	/* with NEEDS_ID */
	union lcm_arg arg;
};

static int lcm_do_version(struct lcm_call *call)
{
	call->arg.version = (struct loom_cm_version){
		.version = lcm_api.version,
		.max_ids = LCM_MAX_IDS,
		.max_backlog = LCM_MAX_BACKLOG,
		.max_unread = LCM_MAX_UNREAD,
	};
	return 0;
}

static int lcm_do_create_id(struct lcm_call *call)
{
	if (call->arg.context.id)
		return -EINVAL;
	return lcm_handle_create(call->file, call->arg.context.context);
}

static int lcm_do_destroy_id(struct lcm_call *call)
{
	return lcm_handle_destroy(call->file, call->arg.id.id);
}

static int lcm_do_set_context(struct lcm_call *call)
{
	mutex_lock(&call->file->lock);
	call->handle->context = call->arg.context.context;
	mutex_unlock(&call->file->lock);
	return 0;
}

static int lcm_do_query_id(struct lcm_call *call)
{
	lcm_api.query_id(call->handle->id, &call->arg.query.status);
	return 0;
}

static int lcm_do_listen(struct lcm_call *call)
{
	const struct loom_cm_listen_cmd *cmd = &call->arg.listen;
	struct lcm_handle *handle = call->handle;
	int ret;

	if (cmd->backlog > LCM_MAX_BACKLOG)
		return -EINVAL;
	if (!lcm_may_listen(&cmd->listen))
		return -EACCES;

	/* The first request may come before listen() returns; it waits for the backlog. */
	mutex_lock(&handle->listening);
	ret = lcm_api.listen(handle->id, &cmd->listen);
	if (!ret)
		handle->backlog = cmd->backlog ?: LCM_MAX_BACKLOG;
	mutex_unlock(&handle->listening);
	return ret;
}

#define SEND_DATA(name)								\
	static int lcm_do_send_##name(struct lcm_call *call)			\
	{									\
		return lcm_api.send_##name(call->handle->id, call->arg.send.data, \
					   call->arg.send.data_len);		\
	}

#define SEND_MESSAGE(name)							\
	static int lcm_do_send_##name(struct lcm_call *call)			\
	{									\
		return lcm_api.send_##name(call->handle->id, &call->arg.name.message, \
					   call->arg.send.data, call->arg.send.data_len); \
	}

SEND_MESSAGE(req)
SEND_MESSAGE(rep)
SEND_DATA(rtu)
SEND_MESSAGE(rej)
SEND_MESSAGE(mra)
SEND_DATA(dreq)
SEND_DATA(drep)
SEND_MESSAGE(lap)
SEND_MESSAGE(apr)
SEND_MESSAGE(sidr_req)
SEND_MESSAGE(sidr_rep)

static bool lcm_may_send(unsigned int code, const union lcm_arg *arg)
{
	switch (code) {
	case LOOM_CM_IOC_SEND_REQ:
		return lcm_may_send_req(&arg->req.message);
	case LOOM_CM_IOC_SEND_SIDR_REQ:
		return lcm_may_send_sidr_req(&arg->sidr_req.message);
	case LOOM_CM_IOC_SEND_MRA:
		return lcm_may_send_mra(&arg->mra.message);
	case LOOM_CM_IOC_SEND_LAP:
		return lcm_may_send_lap(&arg->lap.message);
	default:
		return true;
	}
}

static struct loom_cm_qp_path lcm_qp_path(const struct rdma_ah_attr *ah, u32 port,
					  u16 pkey_index, u8 timeout)
{
	struct loom_cm_qp_path path = {
		.flow_label = ah->grh.flow_label,
		.dlid = rdma_ah_get_dlid(ah),
		.pkey_index = pkey_index,
		.port = port,
		.timeout = timeout,
		.sl = ah->sl,
		.src_path_bits = rdma_ah_get_path_bits(ah),
		.static_rate = ah->static_rate,
		.is_global = !!(ah->ah_flags & IB_AH_GRH),
		.sgid_index = ah->grh.sgid_index,
		.hop_limit = ah->grh.hop_limit,
		.traffic_class = ah->grh.traffic_class,
	};

	memcpy(path.dgid, &ah->grh.dgid, sizeof(path.dgid));
	return path;
}

static void lcm_put_qp_attr(struct loom_cm_qp_attr *out, const struct ib_qp_attr *attr, int mask)
{
	*out = (struct loom_cm_qp_attr){
		.mask = mask,
		.access_flags = attr->qp_access_flags,
		.dest_qp_num = attr->dest_qp_num,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.path_mtu = attr->path_mtu,
		.path_mig_state = attr->path_mig_state,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
		.primary = lcm_qp_path(&attr->ah_attr, attr->port_num, attr->pkey_index,
				       attr->timeout),
		.alternate = lcm_qp_path(&attr->alt_ah_attr, attr->alt_port_num,
					 attr->alt_pkey_index, attr->alt_timeout),
	};
}

static int lcm_do_get_qp_attr(struct lcm_call *call)
{
	struct ib_qp_attr attr;
	int mask, ret;

	ret = lcm_api.get_qp_attr(call->handle->id, call->arg.qp_attr.qp_state, &attr, &mask);
	if (!ret)
		lcm_put_qp_attr(&call->arg.qp_attr.attr, &attr, mask);
	return ret;
}

static int lcm_do_get_alt_qp_attr(struct lcm_call *call)
{
	struct ib_qp_attr attr;
	int mask, ret;

	if (call->arg.qp_attr.qp_state != IB_QPS_RTS)
		return -EINVAL;
	ret = lcm_api.get_alt_qp_attr(call->handle->id, &attr, &mask);
	if (!ret)
		lcm_put_qp_attr(&call->arg.qp_attr.attr, &attr, mask);
	return ret;
}

static int lcm_do_established(struct lcm_call *call)
{
	return lcm_api.established(call->handle->id);
}

static int lcm_do_migrate(struct lcm_call *call)
{
	return lcm_api.migrate(call->handle->id);
}

enum {
	NEEDS_ID = BIT(0),	/* the first word names an id of this file */
	PADDED = BIT(1),	/* the second word must be zero */
	REPEATS = BIT(2),	/* each use can bring the id one more event */
};

#define COMMAND(name, handler, flags) \
	[_IOC_NR(LOOM_CM_IOC_##name) - LOOM_CM_IOC_FIRST] = { LOOM_CM_IOC_##name, flags, handler }

static const struct lcm_command {
	unsigned int code, flags;
	int (*handler)(struct lcm_call *call);
} lcm_commands[] = {
	COMMAND(VERSION, lcm_do_version, 0),
	COMMAND(CREATE_ID, lcm_do_create_id, PADDED),
	COMMAND(DESTROY_ID, lcm_do_destroy_id, PADDED),
	COMMAND(SET_CONTEXT, lcm_do_set_context, NEEDS_ID | PADDED),
	COMMAND(QUERY_ID, lcm_do_query_id, NEEDS_ID | PADDED),
	COMMAND(LISTEN, lcm_do_listen, NEEDS_ID),
	COMMAND(SEND_REQ, lcm_do_send_req, NEEDS_ID),
	COMMAND(SEND_REP, lcm_do_send_rep, NEEDS_ID),
	COMMAND(SEND_RTU, lcm_do_send_rtu, NEEDS_ID),
	COMMAND(SEND_REJ, lcm_do_send_rej, NEEDS_ID),
	COMMAND(SEND_MRA, lcm_do_send_mra, NEEDS_ID),
	COMMAND(SEND_DREQ, lcm_do_send_dreq, NEEDS_ID),
	COMMAND(SEND_DREP, lcm_do_send_drep, NEEDS_ID),
	COMMAND(SEND_LAP, lcm_do_send_lap, NEEDS_ID | REPEATS),
	COMMAND(SEND_APR, lcm_do_send_apr, NEEDS_ID | REPEATS),
	COMMAND(SEND_SIDR_REQ, lcm_do_send_sidr_req, NEEDS_ID),
	COMMAND(SEND_SIDR_REP, lcm_do_send_sidr_rep, NEEDS_ID),
	COMMAND(GET_QP_ATTR, lcm_do_get_qp_attr, NEEDS_ID),
	COMMAND(GET_ALT_QP_ATTR, lcm_do_get_alt_qp_attr, NEEDS_ID),
	COMMAND(ESTABLISHED, lcm_do_established, NEEDS_ID | PADDED),
	COMMAND(MIGRATE, lcm_do_migrate, NEEDS_ID | PADDED),
};

static int lcm_run(const struct lcm_command *command, struct lcm_call *call)
{
	int ret;

	if ((command->flags & PADDED) && call->arg.id.reserved)
		return -EINVAL;
	if (!lcm_may_send(command->code, &call->arg))
		return -EACCES;
	if (!(command->flags & NEEDS_ID))
		return command->handler(call);

	call->handle = lcm_handle_get(call->file, call->arg.id.id);
	if (!call->handle)
		return -ENOENT;
	if ((command->flags & REPEATS) && READ_ONCE(call->handle->unread) >= LCM_MAX_UNREAD)
		ret = -ENOBUFS;
	else
		ret = command->handler(call);
	lcm_handle_put(call->handle);
	return ret;
}

/* The commands that write to user space change nothing, so a fault undoes nothing. */
long lcm_ioctl(struct file *filp, unsigned int code, unsigned long address)
{
	unsigned int index = _IOC_NR(code) - LOOM_CM_IOC_FIRST;
	struct lcm_call call = { .file = filp->private_data };
	void __user *user = (void __user *)address;
	const struct lcm_command *command;
	size_t size;
	int ret;

	if (index >= ARRAY_SIZE(lcm_commands))
		return -ENOTTY;
	command = &lcm_commands[array_index_nospec(index, ARRAY_SIZE(lcm_commands))];
	if (command->code != code)
		return -ENOTTY;
	size = min_t(size_t, _IOC_SIZE(command->code), sizeof(call.arg));

	if ((_IOC_DIR(code) & _IOC_WRITE) && copy_from_user(&call.arg, user, size))
		return -EFAULT;
	ret = lcm_run(command, &call);
	if (!ret && (_IOC_DIR(code) & _IOC_READ) && copy_to_user(user, &call.arg, size))
		return -EFAULT;
	return ret;
}
