// SPDX-License-Identifier: GPL-2.0
/* From a scatter list to packets, and back. */
#include "payload.h"

/* For the one packet that straddles two entries. The engine sends one at a time. */
static u8 joined[LOOMIB_MAX_PAYLOAD];

bool loomib_gather(struct loom_span *span, struct loomib_qp *qp, const struct loomib_send *send,
		   u32 offset, u32 most, u32 mtu)
{
	const struct loom_sgl list = loomib_send_list(qp, send);
	u32 rest = send->length - offset, len = min(rest, most);

	if (send->flags & IB_SEND_INLINE) {
		loom_span_of(span, send->data + offset, len);
		return true;
	}
	/* All of an entry is checked before any of it leaves. */
	if (loom_sgl_open(span, &list, offset, rest, 0))
		return false;
	if (likely(span->left >= len)) {
		span->left = len;
		return true;
	}
	span->left = round_down(span->left, mtu);
	if (span->left)
		return true;

	loom_span_close(span);
	loom_span_of(span, joined, min(rest, mtu));
	return !loom_sgl_read(&list, offset, joined, span->left);
}

bool loomib_scatter(const struct loom_sgl *list, u32 offset, struct loom_span *payload, u32 len)
{
	struct loom_span target;
	u32 part;

	for (; len; offset += part, len -= part) {
		if (loom_sgl_open(&target, list, offset, len, IB_ACCESS_LOCAL_WRITE))
			return false;
		part = target.left;
		loom_span_copy(&target, payload, part);
		loom_span_close(&target);
	}
	return true;
}
