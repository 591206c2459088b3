// SPDX-License-Identifier: GPL-2.0
/* Protection domains, and the regions and windows in them. */
#include "../transport/window.h"
#include "memory.h"

struct loomib_pd {
	struct ib_pd ibpd;
};

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return loomib_claim(pd->device, LOOMIB_PD);
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	loomib_unclaim(pd->device, LOOMIB_PD);
	return 0;
}

static int dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct loom_mr *mr = container_of(ibmr, struct loom_mr, ibmr);
	bool has_windows = false;

	if (mr->type == IB_MR_TYPE_USER && mr->access & IB_ACCESS_MW_BIND) {
		loomib_lock();
		has_windows = mr->windows;
		/* From here on none can be bound. */
		WRITE_ONCE(mr->valid, has_windows);
		loomib_unlock();
	}
	return has_windows ? -EBUSY : loom_dereg_mr(ibmr, udata);
}

static int alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct loomib_window *window = container_of(ibmw, struct loomib_window, ibmw);
	struct loomib_adapter *adapter = loomib_adapter_of(ibmw->device);
	u32 key;
	int err;

	err = loomib_claim(ibmw->device, LOOMIB_MW);
	if (err)
		return err;
	key = loom_key_reserve(&adapter->regions);
	if (key) {
		window->key = key;
		ibmw->rkey = key;
		if (!xa_insert(&adapter->windows, loom_key_index(key), window, GFP_KERNEL_ACCOUNT))
			return 0;
		loom_key_release(&adapter->regions, key);
	}
	loomib_unclaim(ibmw->device, LOOMIB_MW);
	return -ENOMEM;
}

static int dealloc_mw(struct ib_mw *ibmw)
{
	struct loomib_adapter *adapter = loomib_adapter_of(ibmw->device);

	/* Once it is out of the table, and the turn that may have found it is over, it is ours. */
	xa_erase(&adapter->windows, loom_key_index(ibmw->rkey));
	loomib_lock();
	loomib_window_unbind(container_of(ibmw, struct loomib_window, ibmw));
	loomib_unlock();
	loom_key_release(&adapter->regions, ibmw->rkey);
	loomib_unclaim(ibmw->device, LOOMIB_MW);
	return 0;
}

const struct ib_device_ops loomib_memory_ops = {
	.alloc_mr = loom_alloc_mr,
	.alloc_mw = alloc_mw,
	.alloc_pd = alloc_pd,
	.dealloc_mw = dealloc_mw,
	.dealloc_pd = dealloc_pd,
	.dereg_mr = dereg_mr,
	.get_dma_mr = loom_get_dma_mr,
	.map_mr_sg = loom_map_mr_sg,
	.reg_user_mr = loom_reg_user_mr,
	INIT_RDMA_OBJ_SIZE(ib_mw, loomib_window, ibmw),
	INIT_RDMA_OBJ_SIZE(ib_pd, loomib_pd, ibpd),
};
