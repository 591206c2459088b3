/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_MAD_H
#define LOOM_CM_MAD_H

#include <loom/cm.h>
#include <rdma/ib_mad.h>

struct lcm_id;

/*
 * Called when a request has had no answer, inside the id's gate and under its lock.
 * @event has the error. Returns whether the consumer is to hear of it.
 */
typedef bool (*lcm_request_failed)(struct lcm_id *id, struct loom_cm_event *event);

u32 lcm_mad_errno(enum ib_wc_status status);
void lcm_mad_free(struct ib_mad_send_buf *msg);
struct ib_mad_agent *lcm_agent_register(struct ib_device *device, u32 port);
int lcm_mad_post(struct ib_mad_send_buf *msg);
int lcm_mad_post_request(struct lcm_id *id, struct ib_mad_send_buf *msg, u8 timeout,
			 lcm_request_failed failed);
void lcm_mad_cancel_request(struct lcm_id *id);
struct ib_mad_send_buf *lcm_mad_mra(struct lcm_id *id, const struct loom_cm_mra *mra,
				    const void *data, size_t len);
struct ib_mad_send_buf *lcm_mad_lap(struct lcm_id *id, const struct loom_cm_lap *lap,
				    u8 ack_timeout, const void *data, size_t len);
struct ib_mad_send_buf *lcm_mad_apr(struct lcm_id *id, const struct loom_cm_apr *apr,
				    const void *data, size_t len);
struct ib_mad_send_buf *lcm_mad_dreq(struct lcm_id *id, const void *data, size_t len);
struct ib_mad_send_buf *lcm_mad_drep(struct lcm_id *id, const void *data, size_t len);

#endif
