/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The subnet as plain data: one switch, its HCAs, and all that a subnet manager
 * can set. The code behind this header and smp.h knows no lock and no device,
 * so a user-space fuzzer builds the same files.
 *
 * The caller serialises changes. Forwarding runs beside them without a lock,
 * and so reads each field once, as a packet would meet it.
 */
#ifndef LOOM_IB_SUBNET_H
#define LOOM_IB_SUBNET_H

#include <linux/compiler.h>
#include <linux/types.h>

#define SUBNET_MAX_HCAS		64
#define SUBNET_MAX_HCA_PORTS	2
#define SUBNET_MAX_LINKS	(SUBNET_MAX_HCAS * SUBNET_MAX_HCA_PORTS)
#define SUBNET_PKEYS		32
#define SUBNET_GUIDS		8
#define SUBNET_MLIDS		1024
#define SUBNET_MASK_WORDS	(SUBNET_MAX_LINKS / 16 + 1)
#define SUBNET_DESC_SIZE	64

#define SUBNET_FIRST_MLID	0xc000
#define SUBNET_PERMISSIVE_LID	0xffff
#define SUBNET_NO_PORT		0xff
#define SUBNET_DEFAULT_PREFIX	0xfe80000000000000ULL
/* Locally administered. ib_srpt listens on a GUID, and ib_cm keeps those from 0x02 for itself. */
#define SUBNET_VENDOR_ID	0x064c4f
#define SUBNET_PKEY_FULL	0x8000

/* The values below are those of PortInfo. */
enum subnet_state { SUBNET_DOWN = 1, SUBNET_INIT, SUBNET_ARMED, SUBNET_ACTIVE };
enum subnet_phys { SUBNET_SLEEP = 1, SUBNET_POLLING, SUBNET_DISABLED, SUBNET_LINK_UP = 5 };

#define SUBNET_WIDTHS		0x3	/* 1X and 4X */
#define SUBNET_SPEEDS		0x7	/* SDR, DDR and QDR */
#define SUBNET_MTU_4096		5

#define SUBNET_CAP_SM		(1U << 1)
#define SUBNET_CAP_TRAP		(1U << 3)
#define SUBNET_CAP_MIGRATION	(1U << 5)
#define SUBNET_CAP_SYSTEM_GUID	(1U << 11)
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

struct subnet_node;

struct subnet_port {
	struct subnet_node *node;
	struct subnet_port *peer;	/* NULL for port 0 of the switch */
	u8 number;
	u8 link;			/* the number of the cable's switch port */

	u8 state;
	bool unplugged;			/* kept at the HCA's end */
	bool disabled;
	u8 down_default;
	u8 widths, width;		/* enabled, and in use */
	u8 speeds, speed;
	u8 mtu;
	u8 vl_high_limit, stall_and_life, error_thresholds;
	u32 times_downed;

	/* The rest is for end ports: those of HCAs, and port 0 of the switch. */
	u16 lid, sm_lid;
	u8 lmc, sm_sl, subnet_timeout;
	u32 capabilities;
	u64 prefix;
	u64 guids[SUBNET_GUIDS];
	u16 pkeys[SUBNET_PKEYS];

	u64 mkey;
	u64 mkey_expiry;		/* seconds; 0 while the lease is not running */
	u16 mkey_lease;
	u8 mkey_protection;
	u16 mkey_violations, pkey_violations, qkey_violations;

	u32 events;
	u32 trap_tid;
	u16 trap;
	u8 trap_sends;			/* how often it may still be sent */
};

struct subnet_node {
	u64 guid;
	u64 system_guid;
	u8 description[SUBNET_DESC_SIZE];
	bool is_switch;
	bool powered;
	u8 index;			/* among the HCAs */
	u8 port_count;			/* without the switch's port 0 */
	struct subnet_port *ports;	/* the switch's begin with port 0, an HCA's with 1 */
};

struct subnet {
	u8 hca_count;
	struct subnet_node hcas[SUBNET_MAX_HCAS];
	struct subnet_port hca_ports[SUBNET_MAX_LINKS];

	struct subnet_node sw;
	struct subnet_port sw_ports[SUBNET_MAX_LINKS + 1];
	u8 unicast[SUBNET_FIRST_MLID];
	u16 multicast[SUBNET_MLIDS][SUBNET_MASK_WORDS];
	u16 unicast_top;
	u8 lifetime;
	bool port_state_changed;

	/* Set here and cleared by the caller: some port has an event, or a new trap. */
	bool has_events;
	bool has_traps;
};

/* @net must be zeroed. Every HCA begins switched off, with its cables in. */
void subnet_init(struct subnet *net, u16 id, unsigned int hcas, unsigned int ports);
void subnet_power(struct subnet *net, struct subnet_node *hca, bool on);
/* An HCA that is switched off loses all that was set on its ports. */
void subnet_forget(struct subnet_node *hca);
void subnet_plug(struct subnet *net, struct subnet_port *hca_port, bool in);
void subnet_set_capabilities(struct subnet *net, struct subnet_port *port, u32 capabilities);

void subnet_set_state(struct subnet *net, struct subnet_port *port, enum subnet_state state);
/* Takes the link down, and up to Init again if it can train. */
void subnet_retrain(struct subnet *net, struct subnet_port *port);
void subnet_raise(struct subnet *net, struct subnet_port *port, enum subnet_event event);

/* NULL if the node has no such port. */
struct subnet_port *subnet_port(struct subnet_node *node, u32 number);
enum subnet_phys subnet_phys_state(const struct subnet_port *port);

/* Can a packet leave @port and be taken in at the far end? SMPs need no more than Init. */
bool subnet_link_carries(const struct subnet_port *port, bool smp);
/* The end port that a packet for @dlid reaches, or NULL if it is dropped. */
struct subnet_port *subnet_forward(struct subnet *net, struct subnet_port *from, u16 dlid,
				   bool smp);
/* The HCA port on switch port @link, if the switch sends @mlid to it. */
struct subnet_port *subnet_replicate(struct subnet *net, u16 mlid, unsigned int link);

bool subnet_owns_lid(const struct subnet_port *port, u16 lid);
bool subnet_owns_gid(const struct subnet_port *port, u64 prefix, u64 guid);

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
