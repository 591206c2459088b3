// SPDX-License-Identifier: GPL-2.0
/* What `rdma statistic show` prints. */
#include "counters.h"

static const struct rdma_stat_desc names[SIW_COUNTERS] = {
	[SIW_TX_BYTES].name			= "tx_bytes",
	[SIW_RX_BYTES].name			= "rx_bytes",
	[SIW_TX_FPDUS].name			= "tx_fpdus",
	[SIW_RX_FPDUS].name			= "rx_fpdus",
	[SIW_CONNECTIONS_INITIATED].name	= "connections_initiated",
	[SIW_CONNECTIONS_ACCEPTED].name		= "connections_accepted",
	[SIW_CONNECTIONS_CLOSED].name		= "connections_closed",
	[SIW_HANDSHAKES_FAILED].name		= "handshakes_failed",
	[SIW_LATE_RECEIVES].name		= "late_receives",
	[SIW_CRC_ERRORS].name			= "crc_errors",
	[SIW_TERMINATES_SENT_RDMAP].name	= "terminates_sent_rdmap",
	[SIW_TERMINATES_SENT_DDP].name		= "terminates_sent_ddp",
	[SIW_TERMINATES_SENT_MPA].name		= "terminates_sent_mpa",
	[SIW_TERMINATES_SENT_PROTECTION].name	= "terminates_sent_protection",
	[SIW_TERMINATES_SENT_NO_BUFFER].name	= "terminates_sent_no_buffer",
	[SIW_TERMINATES_RECEIVED].name		= "terminates_received",
};

struct rdma_hw_stats *siw_alloc_counters(struct ib_device *ibdev, u32 port)
{
	/* Reading them is cheap, so the core need not cache them. */
	return rdma_alloc_hw_stats_struct(names, SIW_COUNTERS, 0);
}

int siw_get_counters(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index)
{
	int i;

	for (i = 0; i < SIW_COUNTERS; i++)
		stats->value[i] = atomic64_read(&to_siw_device(ibdev)->counters[i]);
	return SIW_COUNTERS;
}
