/* SPDX-License-Identifier: GPL-2.0 */
/*
 * loom_siw: iWARP over the kernel's TCP. This header has a link's limits and
 * data. Each other file has a header of its own, and Kbuild lists them in
 * layers: a file calls only those that come before it.
 *
 * A connection's socket lock guards its whole data path, so that receiving can
 * run in the socket's callback and answer from there. Lock order, outermost first:
 *
 *	siw_add_lock
 *	the socket lock of one connection
 *	siw_device.lock
 *	siw_qp.lock
 *	any one of siw_srq.lock, siw_cq.lock, siw_guids_lock, loom_fault.lock and kernel/mem's
 *
 * Completion and event handlers run with at most the socket lock held.
 */
#ifndef LOOM_SIW_H
#define LOOM_SIW_H

#include <linux/xarray.h>
#include <rdma/ib_verbs.h>
#include <rdma/siw-abi.h>

#include "../common/fault.h"
#include "../common/mapping.h"
#include "../common/quota.h"
#include "../compat/siw.h"
#include "../mem/mem.h"

#define SIW_PORT		1
#define SIW_MAX_OBJECTS		(1 << 17)	/* of each kind, on one device */
#define SIW_MAX_QP_WR		(1 << 15)
#define SIW_MAX_SRQ_WR		(1 << 18)
#define SIW_MAX_CQE		(1 << 22)
#define SIW_MAX_READS		128		/* ORD and IRD */
#define SIW_MAX_MESSAGE		(1U << 31)

enum siw_setting {
	SIW_SET_CRC,
	SIW_SET_LARGE_FPDUS,
	SIW_SET_MPA_VERSION,
	SIW_SET_PEER_TO_PEER,
	SIW_SET_RECV_WAIT_MS,
	SIW_SET_HANDSHAKE_TIMEOUT_MS,
	SIW_SET_MAX_HANDSHAKES,
	SIW_SET_MAX_CLOSING,
	SIW_SETTINGS
};

enum siw_counter {
	SIW_TX_BYTES,
	SIW_RX_BYTES,
	SIW_TX_FPDUS,
	SIW_RX_FPDUS,
	SIW_CONNECTIONS_INITIATED,
	SIW_CONNECTIONS_ACCEPTED,
	SIW_CONNECTIONS_CLOSED,
	SIW_HANDSHAKES_FAILED,
	SIW_LATE_RECEIVES,
	SIW_CRC_ERRORS,
	SIW_TERMINATES_SENT_RDMAP,
	SIW_TERMINATES_SENT_DDP,
	SIW_TERMINATES_SENT_MPA,
	SIW_TERMINATES_SENT_PROTECTION,
	SIW_TERMINATES_SENT_NO_BUFFER,
	SIW_TERMINATES_RECEIVED,
	SIW_COUNTERS
};

#define SIW_NO_QP	0
#define SIW_ALL_QPS	U32_MAX

struct siw_device {
	struct ib_device ibdev;
	struct list_head node;		/* under siw_guids_lock */
	u8 mac[ETH_ALEN];
	bool unlisted;			/* the core is adding or removing its users */
	atomic_t port_up;		/* as last reported */
	u32 settings[SIW_SETTINGS];
	struct loom_fault fault;
	bool forced_down;

	struct loom_mr_table regions;
	struct xarray qps;
	u32 next_qp;
	/* QPs and regions are limited by their tables. */
	struct loom_quota pds, cqs, srqs;

	/* Every connection that still has its socket, by the number that iw_cm is given. */
	struct xarray conns;
	u32 next_conn;
	atomic_t lingering;		/* those that wait for their peer to close */
	/* Guards the backlogs of this device's listeners, and siw_conn.backlog. */
	spinlock_t lock;

	atomic64_t counters[SIW_COUNTERS] ____cacheline_aligned;
};

static inline struct siw_device *to_siw_device(struct ib_device *ibdev)
{
	return container_of(ibdev, struct siw_device, ibdev);
}

static inline struct siw_device *siw_device_of(struct device *device)
{
	return to_siw_device(rdma_device_to_ibdev(device));
}

static inline u32 siw_setting(const struct siw_device *dev, enum siw_setting which)
{
	return READ_ONCE(dev->settings[which]);
}

static inline void siw_count(struct siw_device *dev, enum siw_counter which, u64 amount)
{
	atomic64_add(amount, &dev->counters[which]);
}

#endif
