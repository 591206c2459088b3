/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The CM-only interface: the messages, which kernel consumers use too, and
 * the character device. docs/reference/cm.md describes the calls and their states.
 *
 * Every struct has one layout on all architectures and no hidden padding.
 * Numbers are in host order unless their type says otherwise. Reserved fields
 * must be zero. A "time" is five bits, n, and stands for 4.096 us * 2^n.
 */
#ifndef LOOM_CM_USER_H
#define LOOM_CM_USER_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The major version is in the high byte. A new minor version only adds. */
#define LOOM_CM_VERSION 0x0100

/* The bytes of private data that each message has room for. */
enum {
	LOOM_CM_REQ_DATA = 92,
	LOOM_CM_REP_DATA = 196,
	LOOM_CM_RTU_DATA = 224,
	LOOM_CM_REJ_DATA = 148,
	LOOM_CM_MRA_DATA = 222,
	LOOM_CM_DREQ_DATA = 220,
	LOOM_CM_DREP_DATA = 224,
	LOOM_CM_LAP_DATA = 168,
	LOOM_CM_APR_DATA = 148,
	LOOM_CM_SIDR_REQ_DATA = 216,
	LOOM_CM_SIDR_REP_DATA = 136,
	LOOM_CM_MAX_DATA = 224,
};

#define LOOM_CM_MAX_INFO 72
#define LOOM_CM_MAX_COMPARE 64
#define LOOM_CM_MAX_SIDR_TIMEOUT_MS 3600000

enum loom_cm_state {
	LOOM_CM_IDLE,
	LOOM_CM_LISTEN,
	LOOM_CM_REQ_SENT,
	LOOM_CM_REQ_RCVD,
	LOOM_CM_REP_SENT,
	LOOM_CM_REP_RCVD,
	LOOM_CM_ESTABLISHED,
	LOOM_CM_LAP_SENT,
	LOOM_CM_LAP_RCVD,
	LOOM_CM_DREQ_SENT,
	LOOM_CM_DREQ_RCVD,
	LOOM_CM_TIMEWAIT,
	LOOM_CM_SIDR_REQ_SENT,
	LOOM_CM_SIDR_REQ_RCVD,
	LOOM_CM_CLOSED,
};

enum loom_cm_event_type {
	LOOM_CM_REQ_RECEIVED,
	LOOM_CM_REP_RECEIVED,
	LOOM_CM_RTU_RECEIVED,
	LOOM_CM_REJ_RECEIVED,
	LOOM_CM_MRA_RECEIVED,
	LOOM_CM_DREQ_RECEIVED,
	LOOM_CM_DREP_RECEIVED,
	LOOM_CM_LAP_RECEIVED,
	LOOM_CM_APR_RECEIVED,
	LOOM_CM_SIDR_REQ_RECEIVED,
	LOOM_CM_SIDR_REP_RECEIVED,
	LOOM_CM_REQ_ERROR,
	LOOM_CM_REP_ERROR,
	LOOM_CM_DREQ_ERROR,
	LOOM_CM_LAP_ERROR,
	LOOM_CM_SIDR_REQ_ERROR,
	LOOM_CM_USER_ESTABLISHED,
	LOOM_CM_TIMEWAIT_EXIT,
	LOOM_CM_DEVICE_REMOVAL,
};

/* The answer to a request's alternate path. */
enum loom_cm_failover {
	LOOM_CM_FAILOVER_ACCEPTED,
	LOOM_CM_FAILOVER_UNSUPPORTED,
	LOOM_CM_FAILOVER_REJECTED,
};

/* A PathRecord. The source is always the local end, also in an event. */
struct loom_cm_path {
	__u8 sgid[16];
	__u8 dgid[16];
	__u32 flow_label;
	__u16 slid;		/* the LIDs are ignored on RoCE */
	__u16 dlid;
	__u16 pkey;
	__u8 sl;
	__u8 mtu;		/* enum ibv_mtu */
	__u8 rate;		/* enum ibv_rate */
	__u8 packet_life_time;	/* a time */
	__u8 hop_limit;		/* 0: no GRH on InfiniBand, the route's on RoCE */
	__u8 traffic_class;
	__u8 reserved[8];
};

/* Takes the requests whose private data holds these bytes at this offset. */
struct loom_cm_listen {
	__aligned_u64 service_id;
	__u8 compare_offset;
	__u8 compare_len;	/* 0 takes every request */
	__u8 reserved[6];
	__u8 compare[LOOM_CM_MAX_COMPARE];
};

/* In an event, depths and CM timeouts are turned to the receiver's view. */
struct loom_cm_req {
	__aligned_u64 service_id;
	__be64 node_guid;	/* the sender's device; 0: any with the source GID */
	struct loom_cm_path primary;
	struct loom_cm_path alternate;	/* all zero: none */
	__u32 qp_num;
	__u32 starting_psn;	/* the first that the sender's QP will receive */
	__u8 qp_type;		/* IBV_QPT_RC or IBV_QPT_UC */
	__u8 responder_resources;
	__u8 initiator_depth;
	__u8 flow_control;
	__u8 remote_cm_response_timeout;	/* a time */
	__u8 local_cm_response_timeout;		/* a time */
	__u8 max_cm_retries;
	__u8 retry_count;
	__u8 rnr_retry_count;
	__u8 srq;
	__u8 reserved[6];
};

struct loom_cm_rep {
	__u32 qp_num;
	__u32 starting_psn;
	__u8 responder_resources;
	__u8 initiator_depth;
	__u8 failover;		/* enum loom_cm_failover */
	__u8 flow_control;
	__u8 rnr_retry_count;
	__u8 srq;
	__u8 reserved[2];
};

struct loom_cm_rej {
	__u16 reason;		/* as on the wire; 28 is "consumer defined" */
	__u8 info_len;
	__u8 reserved[5];
	__u8 info[LOOM_CM_MAX_INFO];
};

struct loom_cm_mra {
	__u8 service_timeout;	/* a time */
	__u8 reserved[7];
};

struct loom_cm_lap {
	struct loom_cm_path path;
	__u8 cm_response_timeout;	/* a time */
	__u8 reserved[7];
};

struct loom_cm_apr {
	__u8 status;		/* as on the wire; 0 loads the path, 3 rejects it */
	__u8 info_len;
	__u8 reserved[6];
	__u8 info[LOOM_CM_MAX_INFO];
};

/* An event has the service ID and the path's P_Key; the rest does not travel. */
struct loom_cm_sidr_req {
	__aligned_u64 service_id;
	__be64 node_guid;
	struct loom_cm_path path;
	__u32 timeout_ms;
	__u8 max_cm_retries;
	__u8 reserved[3];
};

struct loom_cm_sidr_rep {
	__u32 qp_num;
	__u32 qkey;
	__u8 status;		/* as on the wire; 0 is success, 2 a rejection */
	__u8 info_len;		/* in an event always LOOM_CM_MAX_INFO */
	__u8 reserved[6];
	__u8 info[LOOM_CM_MAX_INFO];
};

struct loom_cm_status {
	__be64 node_guid;	/* the local device and port, or 0 */
	__u32 port;
	__u32 state;		/* enum loom_cm_state */
};

struct loom_cm_event {
	__u32 type;		/* enum loom_cm_event_type */
	__u32 error;		/* of an _ERROR event: ETIMEDOUT or EIO */
	struct loom_cm_status status;	/* just after the event */
	__u32 reserved;
	/* No length travels: this is the message's whole field, padded with zeros. */
	__u32 data_len;
	__u8 data[LOOM_CM_MAX_DATA];
	union {
		__u8 room[240];
		struct loom_cm_req req;
		struct loom_cm_rep rep;
		struct loom_cm_rej rej;
		struct loom_cm_mra mra;
		struct loom_cm_lap lap;
		struct loom_cm_apr apr;
		struct loom_cm_sidr_req sidr_req;
		struct loom_cm_sidr_rep sidr_rep;
	};
};

/* The rest concerns the character device alone. */

#define LOOM_CM_DEVICE "/dev/infiniband/loom_cm"

/* read() returns as many of these as are ready and fit. */
struct loom_cm_report {
	__aligned_u64 context;
	__u32 id;
	__u32 listener;		/* of a request, whose id is new; otherwise 0 */
	struct loom_cm_event event;
};

struct loom_cm_version {
	__u32 version;
	__u32 max_ids;		/* a file */
	__u32 max_backlog;
	__u32 max_unread;	/* events of an id that stop SEND_LAP and SEND_APR */
};

struct loom_cm_id_cmd {
	__u32 id;
	__u32 reserved;
};

struct loom_cm_context_cmd {
	__u32 id;		/* 0 for CREATE_ID */
	__u32 reserved;
	__aligned_u64 context;
};

struct loom_cm_query_cmd {
	__u32 id;
	__u32 reserved;
	struct loom_cm_status status;	/* out */
};

struct loom_cm_listen_cmd {
	__u32 id;
	__u32 backlog;		/* unread requests; 0 stands for the most */
	struct loom_cm_listen listen;
};

struct loom_cm_send_cmd {
	__u32 id;
	__u32 data_len;
	__u8 data[LOOM_CM_MAX_DATA];
};

#define LOOM_CM_MESSAGE_CMD(name)			\
	struct loom_cm_##name##_cmd {			\
		struct loom_cm_send_cmd send;		\
		struct loom_cm_##name message;		\
	}

LOOM_CM_MESSAGE_CMD(req);
LOOM_CM_MESSAGE_CMD(rep);
LOOM_CM_MESSAGE_CMD(rej);
LOOM_CM_MESSAGE_CMD(mra);
LOOM_CM_MESSAGE_CMD(lap);
LOOM_CM_MESSAGE_CMD(apr);
LOOM_CM_MESSAGE_CMD(sidr_req);
LOOM_CM_MESSAGE_CMD(sidr_rep);

/* One path of a QP: an ibv_ah_attr, with its P_Key index and ACK timeout. */
struct loom_cm_qp_path {
	__u8 dgid[16];
	__u32 flow_label;
	__u16 dlid;
	__u16 pkey_index;
	__u8 port;
	__u8 timeout;
	__u8 sl;
	__u8 src_path_bits;
	__u8 static_rate;
	__u8 is_global;
	__u8 sgid_index;
	__u8 hop_limit;
	__u8 traffic_class;
	__u8 reserved[7];
};

/* The fields and values of ibv_qp_attr. The mask says which are meant. */
struct loom_cm_qp_attr {
	__u32 mask;
	__u32 access_flags;
	__u32 dest_qp_num;
	__u32 rq_psn;
	__u32 sq_psn;
	__u8 path_mtu;
	__u8 path_mig_state;
	__u8 max_rd_atomic;
	__u8 max_dest_rd_atomic;
	__u8 min_rnr_timer;
	__u8 retry_cnt;
	__u8 rnr_retry;
	__u8 reserved[5];
	struct loom_cm_qp_path primary;
	struct loom_cm_qp_path alternate;
};

struct loom_cm_qp_attr_cmd {
	__u32 id;
	__u32 qp_state;		/* enum ibv_qp_state; RTS for GET_ALT_QP_ATTR */
	struct loom_cm_qp_attr attr;	/* out */
};

#define LOOM_CM_IOC_MAGIC 0x1b
#define LOOM_CM_IOC_FIRST 0x80
#define LOOM_CM_IOR(n, type) _IOR(LOOM_CM_IOC_MAGIC, LOOM_CM_IOC_FIRST + (n), struct type)
#define LOOM_CM_IOW(n, type) _IOW(LOOM_CM_IOC_MAGIC, LOOM_CM_IOC_FIRST + (n), struct type)
#define LOOM_CM_IOWR(n, type) _IOWR(LOOM_CM_IOC_MAGIC, LOOM_CM_IOC_FIRST + (n), struct type)

/* CREATE_ID returns the new id, which is positive; the others return 0. */
#define LOOM_CM_IOC_VERSION		LOOM_CM_IOR(0, loom_cm_version)
#define LOOM_CM_IOC_CREATE_ID		LOOM_CM_IOW(1, loom_cm_context_cmd)
#define LOOM_CM_IOC_DESTROY_ID		LOOM_CM_IOW(2, loom_cm_id_cmd)
#define LOOM_CM_IOC_SET_CONTEXT		LOOM_CM_IOW(3, loom_cm_context_cmd)
#define LOOM_CM_IOC_QUERY_ID		LOOM_CM_IOWR(4, loom_cm_query_cmd)
#define LOOM_CM_IOC_LISTEN		LOOM_CM_IOW(5, loom_cm_listen_cmd)
#define LOOM_CM_IOC_SEND_REQ		LOOM_CM_IOW(6, loom_cm_req_cmd)
#define LOOM_CM_IOC_SEND_REP		LOOM_CM_IOW(7, loom_cm_rep_cmd)
#define LOOM_CM_IOC_SEND_RTU		LOOM_CM_IOW(8, loom_cm_send_cmd)
#define LOOM_CM_IOC_SEND_REJ		LOOM_CM_IOW(9, loom_cm_rej_cmd)
#define LOOM_CM_IOC_SEND_MRA		LOOM_CM_IOW(10, loom_cm_mra_cmd)
#define LOOM_CM_IOC_SEND_DREQ		LOOM_CM_IOW(11, loom_cm_send_cmd)
#define LOOM_CM_IOC_SEND_DREP		LOOM_CM_IOW(12, loom_cm_send_cmd)
#define LOOM_CM_IOC_SEND_LAP		LOOM_CM_IOW(13, loom_cm_lap_cmd)
#define LOOM_CM_IOC_SEND_APR		LOOM_CM_IOW(14, loom_cm_apr_cmd)
#define LOOM_CM_IOC_SEND_SIDR_REQ	LOOM_CM_IOW(15, loom_cm_sidr_req_cmd)
#define LOOM_CM_IOC_SEND_SIDR_REP	LOOM_CM_IOW(16, loom_cm_sidr_rep_cmd)
#define LOOM_CM_IOC_GET_QP_ATTR		LOOM_CM_IOWR(17, loom_cm_qp_attr_cmd)
#define LOOM_CM_IOC_GET_ALT_QP_ATTR	LOOM_CM_IOWR(18, loom_cm_qp_attr_cmd)
#define LOOM_CM_IOC_ESTABLISHED		LOOM_CM_IOW(19, loom_cm_id_cmd)
#define LOOM_CM_IOC_MIGRATE		LOOM_CM_IOW(20, loom_cm_id_cmd)

#endif
