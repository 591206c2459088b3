/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The subnet as plain data: nodes, their ports, and all that a subnet manager can
 * set. The code of this folder knows no lock and no device, and allocates
 * nothing, so loom-fabric and the fuzzers build the same files.
 *
 * The caller serialises changes. Forwarding runs beside them without a lock,
 * and so reads each field once, as a packet would meet it.
 */
#ifndef LOOM_IB_SUBNET_H
#define LOOM_IB_SUBNET_H

#include <linux/compiler.h>
#include <linux/types.h>

#define SUBNET_PKEYS		32
#define SUBNET_GUIDS		8
#define SUBNET_MLIDS		1024
#define SUBNET_DESC_SIZE	64
#define SUBNET_ARBITER_ENTRIES	8

#define SUBNET_FIRST_MLID	0xc000
#define SUBNET_PERMISSIVE_LID	0xffff
#define SUBNET_DEFAULT_PREFIX	0xfe80000000000000ULL
/* Locally administered. ib_srpt listens on a GUID, and ib_cm keeps those from 0x02 for itself. */
#define SUBNET_VENDOR_ID	0x064c4f
#define SUBNET_GUID_BASE	((u64)SUBNET_VENDOR_ID << 40 | 0x4dULL << 32)
#define SUBNET_PKEY_FULL	0x8000

/* The values below are those of PortInfo. */
enum subnet_state { SUBNET_DOWN = 1, SUBNET_INIT, SUBNET_ARMED, SUBNET_ACTIVE };
enum subnet_phys { SUBNET_SLEEP = 1, SUBNET_POLLING, SUBNET_DISABLED, SUBNET_LINK_UP = 5 };

enum { SUBNET_1X = 1, SUBNET_4X = 2, SUBNET_8X = 4, SUBNET_12X = 8, SUBNET_2X = 16 };
/* The low three bits are PortInfo's speeds, and the high four its extended ones. */
enum {
	SUBNET_SDR = 1, SUBNET_DDR = 2, SUBNET_QDR = 4, SUBNET_FDR10 = 8,
	SUBNET_FDR = 16, SUBNET_EDR = 32, SUBNET_HDR = 64, SUBNET_NDR = 128
};

#define SUBNET_EIGHT_LANES	4
#define SUBNET_ENFORCE_IN	0x8
#define SUBNET_ENFORCE_OUT	0x4
#define SUBNET_MTU_4096		5

#define SUBNET_CAP_SM		(1U << 1)
#define SUBNET_CAP_TRAP		(1U << 3)
#define SUBNET_CAP_MIGRATION	(1U << 5)
#define SUBNET_CAP_SL_MAP	(1U << 6)
#define SUBNET_CAP_SYSTEM_GUID	(1U << 11)
#define SUBNET_CAP_FAST		(1U << 14)	/* extended speeds */
#define SUBNET_CAP_MORE		(1U << 15)	/* a second mask, with these three */
#define SUBNET_CAP2_2X		(1U << 4)
#define SUBNET_CAP2_HDR		(1U << 5)
#define SUBNET_CAP2_NDR		(1U << 10)
#define SUBNET_CAP_MASK_NOTICE	(1U << 22)
#define SUBNET_CAP_REREGISTER	(1U << 25)

#define SUBNET_TRAP_LINK	128
#define SUBNET_TRAP_CAPABILITY	144

/* What a port's users have yet to be told, in the order to tell them. */
enum subnet_event {
	SUBNET_EVENT_LOST,
	SUBNET_EVENT_LID,
	SUBNET_EVENT_GID,
	SUBNET_EVENT_PKEY,
	SUBNET_EVENT_SM,
	SUBNET_EVENT_REREGISTER,
	SUBNET_EVENT_ACTIVE,
	SUBNET_EVENTS
};

enum subnet_counter {
	SUBNET_XMIT_WORDS, SUBNET_XMIT_UNICAST, SUBNET_XMIT_MULTICAST,
	SUBNET_RCV_WORDS, SUBNET_RCV_UNICAST, SUBNET_RCV_MULTICAST,
	SUBNET_SYMBOL_ERRORS, SUBNET_LINK_DOWNED, SUBNET_RCV_ERRORS, SUBNET_RELAY_ERRORS,
	SUBNET_XMIT_DISCARDS, SUBNET_XMIT_CONSTRAINT_ERRORS, SUBNET_RCV_CONSTRAINT_ERRORS,
	SUBNET_COUNTERS,
	/* Sums, which have only a baseline. */
	SUBNET_XMIT_PACKETS = SUBNET_COUNTERS, SUBNET_RCV_PACKETS, SUBNET_BASELINES
};

struct subnet_node;

struct subnet_port {
	/* The owner sets these and guids[0], and then calls subnet_reset(). */
	struct subnet_node *node;
	struct subnet_port *peer;	/* NULL if no cable ends in this subnet's data */
	u32 link;			/* the owner's number for the cable */
	u8 number;
	u8 widths_supported, speeds_supported;
	bool unplugged;

	bool is_changed;		/* it is on the subnet's list */
	struct subnet_port *next_changed;
	u32 trainings;
	/* Each has one writer at a time. Clearing a counter moves its baseline. */
	u64 counters[SUBNET_COUNTERS];
	u64 baselines[SUBNET_BASELINES];

	/* A reset clears the rest. */
	u8 state;
	bool disabled;
	u8 down_default;
	u8 widths, width;		/* enabled, and in use */
	u8 speeds, speed;
	u8 mtu;
	u8 lanes, enforcement;
	u8 vl_high_limit, stall_and_life, error_thresholds;
	u8 arbiter[2][2 * SUBNET_ARBITER_ENTRIES];	/* for low and for high priority */
	u64 lane_map;			/* an HCA's: four bits for each SL, from the top */
	u16 pkeys[SUBNET_PKEYS];

	/* The rest is for end ports: those of HCAs, and port 0 of a switch. */
	u16 lid, sm_lid;
	u8 lmc, sm_sl, subnet_timeout;
	u32 capabilities;
	u16 more_capabilities;
	u64 prefix;
	u64 guids[SUBNET_GUIDS];

	u64 mkey;
	u64 mkey_expiry;		/* seconds; 0 while the lease is not running */
	u16 mkey_lease;
	u8 mkey_protection;
	u16 mkey_violations, pkey_violations, qkey_violations;

	u32 events;
	u32 trap_tid;
	u16 trap;
	u8 trap_sends;			/* how often it may still be sent */
	bool has_new_trap;
};

/* A switch's. The owner gives the three tables zeroed, which means empty. */
struct subnet_tables {
	u8 *unicast;			/* SUBNET_FIRST_MLID port numbers, each plus one */
	u16 *multicast;			/* SUBNET_MLIDS masks of subnet_mask_words() each */
	u64 *lane_maps;			/* one for each pair of ports */
	bool can_enforce;		/* partitions */
	u16 unicast_top;
	u8 lifetime;
	bool port_state_changed;
};

struct subnet_node {
	u64 guid;
	u64 system_guid;
	u32 vendor;
	u16 device;
	u8 description[SUBNET_DESC_SIZE];
	bool is_switch;
	bool is_router;			/* only in name: it routes nothing */
	bool powered;
	u32 index;			/* the owner's number for it */
	u8 port_count;			/* without a switch's port 0 */
	struct subnet_port *ports;	/* a switch's begin with port 0, an HCA's with 1 */
	struct subnet_tables tables;
};

struct subnet {
	/* The ports that have an event, a new trap, or news for the other end of their link. */
	struct subnet_port *changed;
};

void subnet_mark_changed(struct subnet *net, struct subnet_port *port);
/* Takes one from that list, or returns NULL. */
struct subnet_port *subnet_next_changed(struct subnet *net);

/* A node whose links are down loses all that was set on its ports. */
void subnet_reset(struct subnet_node *node);
void subnet_power(struct subnet *net, struct subnet_node *hca, bool on);
void subnet_plug(struct subnet *net, struct subnet_port *port, bool in);
void subnet_set_capabilities(struct subnet *net, struct subnet_port *port, u32 capabilities);

void subnet_set_state(struct subnet *net, struct subnet_port *port, enum subnet_state state);
/* Takes the link down, and up to Init again if both ends can train. */
void subnet_retrain(struct subnet *net, struct subnet_port *port);
bool subnet_can_train(const struct subnet_port *port);
void subnet_raise(struct subnet *net, struct subnet_port *port, enum subnet_event event);

/* NULL if the node has no such port. */
struct subnet_port *subnet_port(struct subnet_node *node, u32 number);
enum subnet_phys subnet_phys_state(const struct subnet_port *port);

bool subnet_owns_lid(const struct subnet_port *port, u16 lid);
bool subnet_owns_gid(const struct subnet_port *port, u64 prefix, u64 guid);

/* The port whose LID, keys and GUIDs hold for what comes in through @port. */
static inline struct subnet_port *subnet_end_port(struct subnet_port *port)
{
	return port->node->is_switch ? port->node->ports : port;
}

static inline u32 subnet_mask_words(const struct subnet_node *node)
{
	return node->port_count / 16U + 1;
}

static inline u8 subnet_path_bits(const struct subnet_port *port, u16 lid)
{
	return lid & ((1U << READ_ONCE(port->lmc)) - 1);
}

static inline u16 subnet_source_lid(const struct subnet_port *port, u8 path_bits)
{
	return READ_ONCE(port->lid) | subnet_path_bits(port, path_bits);
}

static inline bool subnet_is_multicast(u16 lid)
{
	return lid >= SUBNET_FIRST_MLID && lid != SUBNET_PERMISSIVE_LID;
}

static inline u32 subnet_mtu_bytes(const struct subnet_port *port)
{
	return 128U << READ_ONCE(port->mtu);
}

/* Two members of a partition may talk unless both are limited. */
static inline bool subnet_pkeys_match(u16 a, u16 b)
{
	return (a & ~SUBNET_PKEY_FULL) && !((a ^ b) & ~SUBNET_PKEY_FULL) &&
	       ((a | b) & SUBNET_PKEY_FULL);
}

/* The index of the entry that admits @pkey, a full member for choice; or -1. */
int subnet_find_pkey(const struct subnet_port *port, u16 pkey);

#endif
