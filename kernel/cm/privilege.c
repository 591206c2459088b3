// SPDX-License-Identifier: GPL-2.0
/*
 * What a program needs a capability for. ib_cm is shared by all namespaces, so
 * the root of a user namespace has none that counts.
 */
#include <linux/capability.h>
#include <rdma/ib_cm.h>

#include "privilege.h"

/*
 * Unanswered messages and ids in time-wait take room that all users of a port
 * share. These times are about what anyone can have through rdma_cm.
 */
#define LCM_USER_TIME 20
#define LCM_USER_MRA_TIME 24
#define LCM_USER_SIDR_MS 5000

/* IPoIB listens on this prefix above its QP number. */
#define LCM_IPOIB_PREFIX 0x1000000000ULL

/* rdma_cm's service IDs are a port space above a 16-bit port; one space lies apart. */
static bool lcm_is_rdma_cm(u64 service_id)
{
	return (cpu_to_be64(service_id) & IB_CMA_SERVICE_ID_MASK) == IB_CMA_SERVICE_ID ||
	       service_id >> 16 == RDMA_PS_IPOIB;
}

static bool lcm_is_reserved(u64 service_id)
{
	return lcm_is_rdma_cm(service_id) || service_id >> 24 == LCM_IPOIB_PREFIX;
}

bool lcm_may_listen(const struct loom_cm_listen *listen)
{
	return !lcm_is_reserved(listen->service_id) || capable(CAP_NET_BIND_SERVICE);
}

/* These listeners believe the address that a request's private data claims. */
static bool lcm_may_call(u64 service_id)
{
	return !lcm_is_reserved(service_id) || capable(CAP_NET_RAW);
}

static bool lcm_may_wait(u32 time, u32 most)
{
	return time <= most || capable(CAP_NET_ADMIN);
}

bool lcm_may_send_req(const struct loom_cm_req *req)
{
	return lcm_may_call(req->service_id) &&
	       lcm_may_wait(req->remote_cm_response_timeout, LCM_USER_TIME) &&
	       lcm_may_wait(req->local_cm_response_timeout, LCM_USER_TIME) &&
	       lcm_may_wait(req->primary.packet_life_time, LCM_USER_TIME) &&
	       lcm_may_wait(req->alternate.packet_life_time, LCM_USER_TIME);
}

bool lcm_may_send_sidr_req(const struct loom_cm_sidr_req *req)
{
	return lcm_may_call(req->service_id) && lcm_may_wait(req->timeout_ms, LCM_USER_SIDR_MS);
}

bool lcm_may_send_mra(const struct loom_cm_mra *mra)
{
	return lcm_may_wait(mra->service_timeout, LCM_USER_MRA_TIME);
}

bool lcm_may_send_lap(const struct loom_cm_lap *lap)
{
	return lcm_may_wait(lap->cm_response_timeout, LCM_USER_TIME) &&
	       lcm_may_wait(lap->path.packet_life_time, LCM_USER_TIME);
}
