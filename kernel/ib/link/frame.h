/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trunk: Ethernet frames between one kernel's HCAs and loom-fabric. It carries
 * the cables of all their ports. A frame is a header and then records.
 */
#ifndef LOOMIB_FRAME_H
#define LOOMIB_FRAME_H

#include <linux/types.h>

#define TRUNK_ETHERTYPE		0x88b5
#define TRUNK_VERSION		1
#define TRUNK_MIN_MTU		4352
#define TRUNK_MAX_MTU		64000
#define TRUNK_MAX_HCAS		2
#define TRUNK_MAX_PORTS		4

/* Neither end begins more while frames that cost this much have not been credited. */
#define TRUNK_WINDOW		(1 << 20)
/* A frame with records costs its length, or this. So a window fits a virtio queue. */
#define TRUNK_LEAST_COST	8192

#define TRUNK_WANTS_CREDIT	0x01

struct trunk_header {
	u8 version;
	u8 flags;
	__be16 number;		/* of the frame, to see a gap */
	__be32 session;		/* the kernel draws a new one whenever it begins afresh */
	__be32 sent;		/* the cost of all frames so far, with this one */
	__be32 credit;		/* @sent of the last frame that the sender has dealt with */
} __packed;

enum trunk_kind {
	TRUNK_PADDING,		/* the frame ends */
	TRUNK_PACKET,		/* from its LRH through its padding */
	TRUNK_STATUS,		/* from the kernel, on a change and each second */
	TRUNK_PROBE,		/* from one kernel, and passed on to the other */
	/* From the fabric */
	TRUNK_WIRING,		/* the answer to each STATUS, and news of any link */
	TRUNK_ECHO,		/* a PROBE comes back */
	TRUNK_PAUSE,
	TRUNK_LOST,		/* the cable has lost a packet... */
	TRUNK_SPOILED,		/* ...or brought one with a bad CRC. These have no body. */
};

struct trunk_record {
	u8 kind;
	u8 port;		/* counted from 0, through all HCAs */
	__be16 length;		/* of the body, which follows */
} __packed;

struct trunk_status {
	__be32 serial;
	__be16 id;
	__be16 mtu;
	struct trunk_port_status {
		__be32 trainings;	/* a new value asks for the link to be trained */
		u8 can_train;
		u8 widths, speeds;	/* enabled */
		u8 reserved;
	} __packed ports[TRUNK_MAX_PORTS];
} __packed;

enum trunk_refusal { TRUNK_WELCOME, TRUNK_NO_SUCH_NODE, TRUNK_NODE_IS_TAKEN };

struct trunk_wiring {
	__be32 serial;		/* of the last STATUS */
	u8 refusal;
	u8 hca_count;
	__be16 reserved;
	struct trunk_hca {
		__be64 guid, system_guid;
		__be32 vendor;
		__be16 device;
		u8 port_count;
		u8 reserved;
		u8 description[64];
	} __packed hcas[TRUNK_MAX_HCAS];
	struct trunk_port_wiring {
		__be64 guid;
		__be32 asked;		/* @trainings of the last STATUS */
		__be32 trainings;	/* a new value says that the link has been down */
		u8 widths, speeds;	/* supported */
		u8 width, speed;	/* 0 while the link is down */
	} __packed ports[TRUNK_MAX_PORTS];
} __packed;

struct trunk_probe {
	__be32 qpn;
	__be32 ticket;
	__be16 dlid;
	__be16 reserved;
	__be32 far_qpn;
} __packed;

/* Too much of one kind waits for this LID, or no longer does. */
struct trunk_pause {
	__be16 dlid;
	u8 datagrams;
	u8 paused;
} __packed;

#endif
