/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM loom_siw

#if !defined(LOOM_SIW_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define LOOM_SIW_TRACE_H

#include <linux/tracepoint.h>

#include "../common/why.h"
#include "../common/why_event.h"
#include "conn.h"

TRACE_DEFINE_ENUM(IB_QPS_RESET);
TRACE_DEFINE_ENUM(IB_QPS_INIT);
TRACE_DEFINE_ENUM(IB_QPS_RTR);
TRACE_DEFINE_ENUM(IB_QPS_RTS);
TRACE_DEFINE_ENUM(IB_QPS_ERR);
TRACE_DEFINE_ENUM(SIW_CONNECTING);
TRACE_DEFINE_ENUM(SIW_AWAIT_REPLY);
TRACE_DEFINE_ENUM(SIW_AWAIT_REQUEST);
TRACE_DEFINE_ENUM(SIW_OFFERED);
TRACE_DEFINE_ENUM(SIW_AWAIT_RTR);
TRACE_DEFINE_ENUM(SIW_STREAMING);
TRACE_DEFINE_ENUM(SIW_CLOSING);
TRACE_DEFINE_ENUM(SIW_CLOSED);

#define show_qp_state(state)						\
	__print_symbolic(state, { IB_QPS_RESET, "RESET" },		\
			 { IB_QPS_INIT, "INIT" }, { IB_QPS_RTR, "RTR" },	\
			 { IB_QPS_RTS, "RTS" }, { IB_QPS_ERR, "ERR" })

#define show_conn_state(state)						\
	__print_symbolic(state, { SIW_CONNECTING, "CONNECTING" },	\
			 { SIW_AWAIT_REPLY, "AWAIT_REPLY" },		\
			 { SIW_AWAIT_REQUEST, "AWAIT_REQUEST" },	\
			 { SIW_OFFERED, "OFFERED" },			\
			 { SIW_AWAIT_RTR, "AWAIT_RTR" },		\
			 { SIW_STREAMING, "STREAMING" },		\
			 { SIW_CLOSING, "CLOSING" }, { SIW_CLOSED, "CLOSED" })

TRACE_EVENT(loom_siw_qp_state,
	TP_PROTO(const struct ib_qp *qp, enum ib_qp_state from, enum ib_qp_state to),
	TP_ARGS(qp, from, to),
	TP_STRUCT__entry(
		__field(u32, device)
		__field(u32, qp)
		__field(u8, from)
		__field(u8, to)
	),
	TP_fast_assign(
		__entry->device = qp->device->index;
		__entry->qp = qp->qp_num;
		__entry->from = from;
		__entry->to = to;
	),
	TP_printk("device=%u qp=%u %s -> %s", __entry->device, __entry->qp,
		  show_qp_state(__entry->from), show_qp_state(__entry->to))
);

TRACE_EVENT(loom_siw_conn_state,
	TP_PROTO(const struct siw_conn *conn, enum siw_conn_state to),
	TP_ARGS(conn, to),
	TP_STRUCT__entry(
		__field(u32, device)
		__field(u32, conn)
		__field(u32, qp)
		__field(u16, sport)
		__field(u16, dport)
		__field(u8, from)
		__field(u8, to)
	),
	TP_fast_assign(
		__entry->device = conn->dev->ibdev.index;
		__entry->conn = conn->id;
		__entry->qp = conn->qp ? conn->qp->ibqp.qp_num : SIW_NO_QP;
		__entry->sport = ntohs(inet_sk(conn->sk)->inet_sport);
		__entry->dport = ntohs(conn->sk->sk_dport);
		__entry->from = conn->state;
		__entry->to = to;
	),
	TP_printk("device=%u conn=%u qp=%u sport=%u dport=%u %s -> %s", __entry->device,
		  __entry->conn, __entry->qp, __entry->sport, __entry->dport,
		  show_conn_state(__entry->from), show_conn_state(__entry->to))
);

TRACE_EVENT(loom_siw_doorbell,
	TP_PROTO(const struct siw_conn *conn),
	TP_ARGS(conn),
	TP_STRUCT__entry(
		__field(u32, device)
		__field(u32, qp)
		__field(u32, wait_ns)
	),
	TP_fast_assign(
		__entry->device = conn->dev->ibdev.index;
		__entry->qp = conn->qp->ibqp.qp_num;
		__entry->wait_ns = conn->batch.cost_ns;
	),
	TP_printk("device=%u qp=%u wait_ns=%u", __entry->device, __entry->qp, __entry->wait_ns)
);

TRACE_EVENT(loom_siw_terminate,
	TP_PROTO(const struct siw_conn *conn, enum term_cause cause, bool sent),
	TP_ARGS(conn, cause, sent),
	TP_STRUCT__entry(
		__field(u32, device)
		__field(u32, qp)
		__field(u8, layer)
		__field(u8, type)
		__field(u8, code)
		__field(bool, sent)
	),
	TP_fast_assign(
		__entry->device = conn->dev->ibdev.index;
		__entry->qp = conn->qp->ibqp.qp_num;
		__entry->layer = TERM_LAYER(cause);
		__entry->type = TERM_TYPE(cause);
		__entry->code = TERM_CODE(cause);
		__entry->sent = sent;
	),
	TP_printk("device=%u qp=%u %s layer=%u type=%u code=%u", __entry->device, __entry->qp,
		  __entry->sent ? "sent" : "received", __entry->layer, __entry->type,
		  __entry->code)
);

DEFINE_EVENT(loom_why, loom_siw_why,
	TP_PROTO(const struct loom_why *why, struct va_format *vaf),
	TP_ARGS(why, vaf)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
