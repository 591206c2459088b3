// SPDX-License-Identifier: GPL-2.0
/* Address handles. */
#include <rdma/rdma_user_rxe.h>

#include "ah.h"

/* A kernel client may do this in any context. Its requests carry a copy of the address. */
static int create_kernel_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			    struct ib_udata *udata)
{
	if (!loomib_address_is_valid(init->ah_attr))
		return -EINVAL;
	loomib_address_set(&loomib_ah_of(ibah)->address, init->ah_attr);
	return loomib_claim(ibah->device, LOOMIB_KERNEL_AH);
}

static int destroy_ah(struct ib_ah *ibah, u32 flags)
{
	u32 number = loomib_ah_of(ibah)->number;

	if (number) {
		/* Wait for the turn that may have found it. */
		xa_erase(&loomib_hca_of(ibah->device)->handles, number);
		loomib_lock();
		loomib_unlock();
	}
	loomib_unclaim(ibah->device, number ? LOOMIB_AH : LOOMIB_KERNEL_AH);
	return 0;
}

/* Given a number, the provider looks for no MAC address, and the LID stays with us. */
static int create_user_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			  struct ib_udata *udata)
{
	struct loomib_hca *hca = loomib_hca_of(ibah->device);
	struct loomib_ah *ah = loomib_ah_of(ibah);
	struct rxe_create_ah_resp reply = {};
	int err;

	if (!loomib_address_is_valid(init->ah_attr))
		return -EINVAL;
	loomib_address_set(&ah->address, init->ah_attr);
	err = loomib_claim(ibah->device, LOOMIB_AH);
	if (err)
		return err;
	err = xa_alloc_cyclic(&hca->handles, &ah->number, ah, xa_limit_31b, &hca->next_handle,
			      GFP_KERNEL_ACCOUNT);
	if (err < 0) {
		loomib_unclaim(ibah->device, LOOMIB_AH);
		return err;
	}
	reply.ah_num = ah->number;
	err = loom_reply(udata, &reply, sizeof(reply));
	if (err)
		destroy_ah(ibah, 0);
	return err;
}

static int query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	loomib_address_get(&loomib_ah_of(ibah)->address, attr);
	return 0;
}

const struct ib_device_ops loomib_ah_ops = {
	.create_ah = create_kernel_ah,
	.create_user_ah = create_user_ah,
	.destroy_ah = destroy_ah,
	.query_ah = query_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, loomib_ah, ibah),
};
