/* SPDX-License-Identifier: GPL-2.0 */
/* Subnet management packets: their layout, their way through the subnet, and their answers. */
#ifndef LOOM_IB_SMP_H
#define LOOM_IB_SMP_H

#include <asm/byteorder.h>

#include "subnet.h"

#define SMP_CLASS_LID_ROUTED	0x01
#define SMP_CLASS_DIRECTED	0x81
#define SMP_MAX_HOPS		64
#define SMP_RETURNING		0x8000	/* in the status of a directed SMP */
#define SMP_REREGISTER		0x80	/* in PortInfo */

enum smp_method {
	SMP_GET = 0x01,
	SMP_SET = 0x02,
	SMP_TRAP = 0x05,
	SMP_TRAP_REPRESS = 0x07,
	SMP_GET_RESPONSE = 0x81,
};

enum smp_attribute {
	SMP_NOTICE = 0x02,
	SMP_NODE_DESCRIPTION = 0x10,
	SMP_NODE_INFO = 0x11,
	SMP_SWITCH_INFO = 0x12,
	SMP_GUID_INFO = 0x14,
	SMP_PORT_INFO = 0x15,
	SMP_PKEY_TABLE = 0x16,
	SMP_LANE_MAP = 0x17,
	SMP_ARBITER_TABLE = 0x18,
	SMP_UNICAST_TABLE = 0x19,
	SMP_MULTICAST_TABLE = 0x1b,
	SMP_SM_INFO = 0x20,
	SMP_MELLANOX_PORT_INFO = 0xff90,
};

enum smp_status {
	SMP_OK = 0,
	SMP_BAD_VERSION = 0x04,
	SMP_BAD_METHOD = 0x08,
	SMP_BAD_ATTRIBUTE = 0x0c,
	SMP_BAD_VALUE = 0x1c,
};

struct smp_node_info {
	u8 base_version;
	u8 class_version;
	u8 type;
	u8 port_count;
	__be64 system_guid;
	__be64 node_guid;
	__be64 port_guid;
	__be16 partition_cap;
	__be16 device_id;
	__be32 revision;
	__be32 port_and_vendor;		/* 8 and 24 bits */
} __packed;

struct smp_switch_info {
	__be16 unicast_cap;
	__be16 random_cap;
	__be16 multicast_cap;
	__be16 unicast_top;
	u8 default_ports[3];
	u8 lifetime_and_change;		/* 5 bits, 1 bit, 2 more */
	__be16 lids_per_port;
	__be16 partition_cap;
	u8 enforcement_caps;
} __packed;

/* A name with "and" holds two fields, four bits each unless it says otherwise. */
struct smp_port_info {
	__be64 mkey;
	__be64 prefix;
	__be16 lid;
	__be16 sm_lid;
	__be32 capabilities;
	__be16 diagnostic_code;
	__be16 mkey_lease;
	u8 arrival_port;
	u8 widths_enabled;
	u8 widths_supported;
	u8 width;
	u8 speeds_supported_and_state;
	u8 phys_and_down_default;
	u8 protection_and_lmc;		/* the top 2 bits, and the low 3 */
	u8 speed_and_speeds_enabled;
	u8 mtu_and_sm_sl;
	u8 vl_cap_and_init_type;
	u8 vl_high_limit;
	u8 vl_arbitration_caps[2];
	u8 init_reply_and_mtu_cap;
	u8 stall_and_life;		/* 3 and 5 bits */
	u8 vls_and_enforcement;
	__be16 mkey_violations;
	__be16 pkey_violations;
	__be16 qkey_violations;
	u8 guid_cap;
	u8 reregister_and_timeout;	/* the top bit, and the low 5 */
	u8 response_time;
	u8 error_thresholds;
	u8 credit_hint_and_latency[6];
	__be16 more_capabilities;
	u8 fast_speed_and_supported;
	u8 fast_speeds_enabled;
} __packed;

struct smp_notice {
	__be32 type_and_producer;	/* generic (1 bit), type (7), producer (24) */
	__be16 trap;
	__be16 issuer_lid;
	__be16 count;
	__be16 switch_lid;		/* trap 128 */
	__be16 port_lid;		/* trap 144, with the capabilities */
	__be16 other_changes;
	__be32 capabilities;
} __packed;

union smp_data {
	u8 bytes[64];
	__be16 words[32];
	__be64 guids[8];
	struct smp_node_info node;
	struct smp_switch_info sw;
	struct smp_port_info port;
	struct smp_notice notice;
};

struct smp {
	u8 base_version;
	u8 mgmt_class;
	u8 class_version;
	u8 method;
	__be16 status;
	u8 hop_pointer;
	u8 hop_count;
	__be64 tid;
	__be16 attribute;
	__be16 reserved;
	__be32 modifier;
	__be64 mkey;
	__be16 dr_slid;
	__be16 dr_dlid;
	u8 reserved2[28];
	union smp_data data;
	u8 initial_path[SMP_MAX_HOPS];
	u8 return_path[SMP_MAX_HOPS];
};

enum sma_verdict {
	SMA_REPLY,	/* the SMP has become its own answer */
	SMA_DROP,
	SMA_FOR_SM,	/* unchanged, for a subnet manager on this port */
};

/* The agent of the node that took @smp in through @arrival. @now is in seconds, and never 0. */
enum sma_verdict sma_process(struct subnet *net, struct subnet_port *arrival, struct smp *smp,
			     u64 now);
/* Fills in the port's pending trap and counts it as sent. False if there is none. */
bool sma_next_trap(struct subnet_port *port, struct smp *smp);

void sma_get_port_info(const struct subnet_port *port, const struct subnet_port *arrival,
		       struct smp_port_info *info);
enum smp_status sma_set_port_info(struct subnet *net, struct subnet_port *port,
				  const struct smp_port_info *info);

/* The local route header of an SMP on its way. */
struct smp_lids {
	u16 source;
	u16 destination;
};

/*
 * What a switch, or an HCA that has no host, does with an SMP that came in through
 * @arrival. Returns the port by which it leaves, perhaps as its own answer, or NULL.
 */
struct subnet_port *smp_pass(struct subnet *net, struct subnet_port *arrival, struct smp *smp,
			     struct smp_lids *lids, u64 now);

#endif
