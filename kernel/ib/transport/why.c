// SPDX-License-Identifier: GPL-2.0
#include "../../mem/explain.h"
#include "flight.h"
#include "payload.h"
#include "why.h"
#include "window.h"

/* A QP in RESET has no port yet. */
static u16 lid_of(const struct loomib_qp *qp)
{
	return READ_ONCE((qp->config.path.address.port ? loomib_qp_port(qp) :
							 qp->adapter->node->ports)->lid);
}

void loomib_why_qp(const struct loomib_qp *qp, enum loom_cause cause, const char *fmt, ...)
{
	va_list args;
	struct va_format rest = { fmt, &args };

	va_start(args, fmt);
	loomib_why((struct loom_why){ cause, qp->owner }, "QP 0x%x at LID %u %pV", qp->number,
		   lid_of(qp), &rest);
	va_end(args);
}

/* Only a datagram names its sender. Any other is taken to be the peer, if it has its LID. */
static void name_sender(char *name, size_t size, const struct loomib_qp *qp,
			const struct loomib_packet *packet)
{
	if (packet->service == LOOMIB_UD)
		snprintf(name, size, "QP 0x%x", packet->source.qpn);
	else if (packet->service == qp->service && packet->slid == qp->config.path.address.dlid)
		snprintf(name, size, "QP 0x%x", qp->config.dest_qpn);
	else
		strscpy(name, "a QP", size);
}

static void name_content(char *name, size_t size, const struct loomib_packet *packet,
			 enum loom_cause cause)
{
	const char *kind = loomib_kind_name(packet->kind);

	if (cause == LOOM_WHY_PSN)
		snprintf(name, size, "PSN %u", packet->psn);
	else if (cause == LOOM_WHY_PKEY)
		snprintf(name, size, "P_Key 0x%04x", packet->pkey);
	else if (cause == LOOM_WHY_QKEY)
		snprintf(name, size, "Q_Key 0x%x", packet->source.qkey);
	else if (cause == LOOM_WHY_MTU)
		snprintf(name, size, "%s in packets of %u bytes", kind,
			 min(packet->length, packet->stride));
	else
		strscpy(name, kind, size);
}

void loomib_why_refused(const struct loomib_qp *qp, const struct loomib_packet *packet,
			enum loom_cause cause, const char *fmt, ...)
{
	va_list args;
	struct va_format rest = { fmt, &args };
	char sender[16], content[64];

	if (!loomib_why_is_asked())
		return;
	name_sender(sender, sizeof(sender), qp, packet);
	name_content(content, sizeof(content), packet, cause);
	va_start(args, fmt);
	loomib_why((struct loom_why){ cause, qp->owner,
				      qp->owner != LOOM_NO_USER && loomib_loss_is_unnoticed(packet) },
		   "%s at LID %u sent %s; QP 0x%x at LID %u %pV", sender, packet->slid, content,
		   qp->number, lid_of(qp), &rest);
	va_end(args);
}

void loomib_why_target(struct loomib_qp *qp, const struct loomib_packet *packet,
		       const struct loomib_target *target, u32 len, u32 access)
{
	enum loom_mem_status status;
	char clause[LOOM_CLAUSE];
	enum loom_cause cause;
	struct loom_span span;

	if (!loomib_why_is_asked())
		return;
	status = loomib_window_open(&span, qp, target->key, target->addr, len, access);
	if (!status)
		loom_span_close(&span);
	if (status == LOOM_MEM_BAD_ACCESS || status == LOOM_MEM_BAD_BOUNDS) {
		loomib_why_refused(qp, packet,
				   status == LOOM_MEM_BAD_ACCESS ? LOOM_WHY_ACCESS : LOOM_WHY_BOUNDS,
				   "has a window under key 0x%x that does not allow it on %u bytes at 0x%llx",
				   target->key, len, target->addr);
		return;
	}
	cause = loom_span_explain(clause, &qp->adapter->regions, qp->pd, target->key, target->addr,
				  len, access);
	loomib_why_refused(qp, packet, cause, "%s", clause);
}

void loomib_why_receive(struct loomib_qp *qp, const struct loomib_packet *packet)
{
	const struct loom_sgl list = loomib_receive_list(qp);
	char clause[LOOM_CLAUSE];
	enum loom_cause cause;

	if (!loomib_why_is_asked())
		return;
	cause = loom_sgl_explain(clause, &list, IB_ACCESS_LOCAL_WRITE);
	loomib_why_refused(qp, packet, cause, "%s, for its receive with wr_id %llu", clause,
			   qp->receive->wr_id);
}

void loomib_why_pkey(const struct loomib_qp *qp, const struct loomib_packet *packet,
		     const struct subnet_port *port, u16 index)
{
	loomib_why_refused(qp, packet, LOOM_WHY_PKEY, "has P_Key 0x%04x",
			   READ_ONCE(port->pkeys[index]));
}

static enum loom_cause explain_list(char *clause, struct loomib_qp *qp)
{
	const struct loomib_send *send = qp->host->send_at(qp, qp->requester.oldest);
	struct loom_sgl list = {};
	u32 access = 0;

	if (send && !(send->flags & IB_SEND_INLINE)) {
		list = loomib_send_list(qp, send);
		access = loomib_operations[send->opcode].scatters ? IB_ACCESS_LOCAL_WRITE : 0;
	}
	return loom_sgl_explain(clause, &list, access);
}

static enum loom_cause explain_length(char *clause, const struct loomib_qp *qp,
				      const struct loomib_flight *flight)
{
	if (qp->service == LOOMIB_UD) {
		snprintf(clause, LOOM_CLAUSE, "has a datagram of %u bytes, and its port an MTU of %u",
			 flight->length, subnet_mtu_bytes(loomib_qp_port(qp)));
		return LOOM_WHY_MTU;
	}
	/* One that is too long has not been begun. */
	if (flight->packets) {
		snprintf(clause, LOOM_CLAUSE,
			 "has a path MTU of %u, which the answer of QP 0x%x at LID %u does not fit",
			 1U << qp->config.mtu_shift, qp->config.dest_qpn, qp->config.path.address.dlid);
		return LOOM_WHY_MTU;
	}
	strscpy(clause, "has a message of more than 1 GiB, or an atomic that is not of 8 bytes",
		LOOM_CLAUSE);
	return LOOM_WHY_LENGTH;
}

static enum loom_cause explain(char *clause, struct loomib_qp *qp,
			       const struct loomib_flight *flight, enum ib_wc_status status)
{
	const struct loomib_config *config = &qp->config;
	u16 dlid = config->path.address.dlid;

	switch (status) {
	case IB_WC_RETRY_EXC_ERR:
		snprintf(clause, LOOM_CLAUSE,
			 "had no acknowledgement of PSN %u from QP 0x%x at LID %u, with retry_cnt %u and timeout %u",
			 qp->requester.acked & LOOMIB_PSN_MASK, config->dest_qpn, dlid,
			 config->retry_count, config->path.timeout);
		return LOOM_WHY_NO_ANSWER;
	case IB_WC_RNR_RETRY_EXC_ERR:
		snprintf(clause, LOOM_CLAUSE, "found no receive at QP 0x%x at LID %u, with rnr_retry %u",
			 config->dest_qpn, dlid, config->rnr_retry);
		return LOOM_WHY_NO_RECEIVE;
	case IB_WC_REM_INV_REQ_ERR:
	case IB_WC_REM_ACCESS_ERR:
	case IB_WC_REM_OP_ERR:
		snprintf(clause, LOOM_CLAUSE, "was refused by QP 0x%x at LID %u", config->dest_qpn, dlid);
		return LOOM_WHY_REFUSED;
	case IB_WC_LOC_PROT_ERR:
		return explain_list(clause, qp);
	case IB_WC_LOC_LEN_ERR:
		return explain_length(clause, qp, flight);
	case IB_WC_MW_BIND_ERR:
		strscpy(clause, "may not bind, register or invalidate that key", LOOM_CLAUSE);
		return LOOM_WHY_KEY;
	case IB_WC_BAD_RESP_ERR:
		strscpy(clause, "had an answer of another kind than it asked for", LOOM_CLAUSE);
		return LOOM_WHY_MALFORMED;
	default:
		if (qp->service == LOOMIB_RC && loomib_operations[flight->opcode].is_fetch &&
		    !config->max_rd_atomic) {
			strscpy(clause, "has max_rd_atomic 0", LOOM_CLAUSE);
			return LOOM_WHY_READ_DEPTH;
		}
		strscpy(clause, "cannot take that opcode, flag, list or address handle", LOOM_CLAUSE);
		return LOOM_WHY_MALFORMED;
	}
}

void loomib_why_failed(struct loomib_qp *qp, enum ib_wc_status status)
{
	const struct loomib_flight *flight = loomib_flight_at(qp, qp->requester.oldest);
	enum loom_cause cause = LOOM_WHY_FAULT;
	char clause[LOOM_CLAUSE];

	if (!loomib_why_is_asked())
		return;
	if (status == qp->requester.injected)
		strscpy(clause, "met an injected fault", sizeof(clause));
	else
		cause = explain(clause, qp, flight, status);
	loomib_why_qp(qp, cause, "%s; wr_id %llu fails: %s", clause, flight->wr_id,
		      ib_wc_status_msg(status));
}
