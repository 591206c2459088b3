// SPDX-License-Identifier: GPL-2.0
/* The exchange of MPA frames, from either end, as far as the first FPDU. */
#include "backlog.h"
#include "handshake.h"
#include "stream.h"
#include "tx.h"
#include "why.h"

/*
 * RFC 5044 has the responder wait for the initiator's first FPDU, but many
 * programs let the server speak first. Linux's siw, as initiator, drops a
 * connection whose data comes before it has read the reply. So a responder
 * that cannot know better waits, but only this long.
 */
#define RESPONDER_HOLD	(HZ / 5)
#define OFFER_RETRY	(HZ / 50)

static int send_frame(struct siw_conn *conn)
{
	struct siw_handshake *hs = conn->handshake;
	size_t len = mpa_build(hs->output, &hs->ours);

	if (!siw_outbox_add(&conn->tx.out, hs->output, len)) {
		siw_outbox_truncate(&conn->tx.out, 0);
		return -ENOMEM;
	}
	siw_conn_push(conn, false);
	return 0;
}

/* Takes the frame's bytes and none that follow. */
static int read_frame_bytes(read_descriptor_t *desc, struct sk_buff *skb, unsigned int offset,
			    size_t len)
{
	struct siw_handshake *hs = desc->arg.data;

	len = min(len, mpa_frame_len(hs->input, hs->received) - hs->received);
	if (!len || skb_copy_bits(skb, offset, hs->input + hs->received, len))
		return 0;
	hs->received += len;
	return len;
}

/* Returns 1 once the peer's frame is whole, 0 until then, or an errno. */
static int read_frame(struct siw_conn *conn, bool reply)
{
	struct siw_handshake *hs = conn->handshake;
	read_descriptor_t desc = { .arg.data = hs, .count = 1 };
	int ret = tcp_read_sock(conn->sk, &desc, read_frame_bytes);
	struct mpa_frame frame;

	if (ret > 0)
		siw_count(conn->dev, SIW_RX_BYTES, ret);
	ret = mpa_parse(hs->input, hs->received, reply, &frame);
	if (ret <= 0)
		return ret ? -EPROTO : siw_conn_ended(conn);
	if (frame.private_len > SIW_MAX_PRIVATE)
		return -EMSGSIZE;
	hs->theirs = frame;
	return 1;
}

static void wish(struct siw_conn *conn, const struct iw_cm_conn_param *param)
{
	conn->handshake->terms = (struct mpa_terms) {
		.crc = siw_setting(conn->dev, SIW_SET_CRC),
		.ird = param->ird,
		.ord = param->ord,
	};
}

static void set_private_data(struct siw_handshake *hs, const void *data, u8 len)
{
	if (data)
		memcpy(hs->our_private, data, len);
	hs->ours.private_data = hs->our_private;
	hs->ours.private_len = data ? len : 0;
}

static void finish(struct siw_conn *conn, enum siw_conn_state state, enum siw_counter counter)
{
	kfree(conn->handshake);
	conn->handshake = NULL;
	siw_conn_set_state(conn, state);
	siw_count(conn->dev, counter, 1);
}

void siw_handshake_prepare(struct siw_conn *conn, const struct iw_cm_conn_param *param)
{
	struct siw_handshake *hs = conn->handshake;
	u8 revision = siw_setting(conn->dev, SIW_SET_MPA_VERSION);

	wish(conn, param);
	hs->ours = (struct mpa_frame) {
		.crc = hs->terms.crc,
		.large_fpdus = siw_setting(conn->dev, SIW_SET_LARGE_FPDUS),
		.revision = revision,
		.enhanced = revision == 2,
		.peer_to_peer = revision == 2 && siw_setting(conn->dev, SIW_SET_PEER_TO_PEER),
		.ird = param->ird,
		.ord = param->ord,
	};
	if (hs->ours.peer_to_peer)
		hs->ours.rtr = MPA_RTR_WRITE | MPA_RTR_READ;
	set_private_data(hs, param->private_data, param->private_data_len);
}

static int await_tcp(struct siw_conn *conn)
{
	int err = siw_conn_ended(conn);

	if (conn->sk->sk_state == TCP_SYN_SENT || conn->sk->sk_state == TCP_SYN_RECV)
		return 0;
	/* A peer that has already hung up is dealt with in the next state. */
	if (err == -ECONNREFUSED || err == -ETIMEDOUT || err == -EHOSTUNREACH || err == -ENETUNREACH)
		return err == -ECONNREFUSED ? err : -ETIMEDOUT;
	siw_conn_set_state(conn, SIW_AWAIT_REPLY);
	return send_frame(conn);
}

/* A responder that knows only RFC 5044 hangs up on revision 2. */
static int redial_with_revision_1(struct siw_conn *conn)
{
	struct sockaddr_storage nowhere = { .ss_family = AF_UNSPEC };
	struct siw_handshake *hs = conn->handshake;
	int err;

	hs->ours.revision = 1;
	hs->ours.enhanced = false;
	hs->ours.peer_to_peer = false;
	siw_outbox_truncate(&conn->tx.out, 0);
	conn->error = 0;
	siw_conn_set_state(conn, SIW_CONNECTING);

	/* Others may close the connection meanwhile, but only the worker frees any of it. */
	release_sock(conn->sk);
	err = siw_socket_connect(conn->sock, &nowhere) ?:
	      siw_socket_connect(conn->sock, &hs->remote);
	lock_sock(conn->sk);
	return err ? -ECONNRESET : 0;
}

static int conclude(struct siw_conn *conn)
{
	struct siw_handshake *hs = conn->handshake;
	int err = mpa_conclude(&hs->ours, &hs->theirs, SIW_MAX_READS, &hs->terms);

	if (err == -MPA_INSUFFICIENT_IRD)
		siw_stream_terminate(conn, TERM_MPA_INSUFFICIENT_IRD);
	else if (err == -MPA_NO_MATCHING_RTR)
		siw_stream_terminate(conn, TERM_MPA_NO_MATCHING_RTR);
	if (err)
		return -EPROTO;

	err = siw_stream_start(conn, &hs->terms);
	if (!err && hs->terms.rtr && !siw_tx_add_rtr(conn, hs->terms.rtr))
		err = -ENOMEM;
	err = err ?: siw_conn_report(conn, IW_CM_EVENT_CONNECT_REPLY, 0);
	if (err)
		siw_stream_terminate(conn, TERM_MPA_LOCAL_FAULT);
	else
		finish(conn, SIW_STREAMING, SIW_CONNECTIONS_INITIATED);
	return err;
}

static int await_reply(struct siw_conn *conn)
{
	struct siw_handshake *hs = conn->handshake;
	int ret = read_frame(conn, true);

	if (ret == -ESHUTDOWN || ret == -ECONNRESET)
		return !hs->received && hs->ours.revision == 2 ? redial_with_revision_1(conn) :
								 -ECONNRESET;
	if (ret <= 0)
		return ret;
	return hs->theirs.rejected ? -ECONNREFUSED : conclude(conn);
}

void siw_handshake_refuse(struct siw_conn *conn, const void *private_data, u8 len)
{
	struct siw_handshake *hs = conn->handshake;

	hs->terms = (struct mpa_terms) {};
	mpa_answer(&hs->theirs, &hs->terms, &hs->ours);
	hs->ours.rejected = true;
	set_private_data(hs, private_data, len);
	send_frame(conn);
	siw_conn_close(conn, 0);
}

static int offer(struct siw_conn *conn)
{
	struct siw_handshake *hs = conn->handshake;
	/* Its number, not its address: iw_cm may lose the request, or answer when it has gone. */
	struct iw_cm_event event = {
		.event = IW_CM_EVENT_CONNECT_REQUEST,
		.provider_data = (void *)(uintptr_t)conn->id,
		.local_addr = hs->local,
		.remote_addr = hs->remote,
		.private_data = (void *)hs->theirs.private_data,
		.private_data_len = hs->theirs.private_len,
		.ird = min_t(u16, hs->theirs.ird, SIW_MAX_READS),
		.ord = min_t(u16, hs->theirs.ord, SIW_MAX_READS),
	};
	int err = siw_backlog_offer(conn, &event);

	if (!err)
		siw_conn_set_state(conn, SIW_OFFERED);
	else if (err == -ENOMEM)
		siw_conn_wake_at(conn, jiffies + OFFER_RETRY);
	else
		siw_handshake_refuse(conn, NULL, 0);
	return err == -ENOMEM ? siw_conn_ended(conn) : 0;
}

static int await_request(struct siw_conn *conn)
{
	int ret = read_frame(conn, false);

	if (!ret && !READ_ONCE(conn->backlog))
		return -ECONNABORTED;
	if (ret <= 0)
		return ret;
	if (!conn->handshake->theirs.markers)
		return offer(conn);
	siw_handshake_refuse(conn, NULL, 0);
	return 0;
}

/* The worker's turn, before the connection streams. */
void siw_handshake_step(struct siw_conn *conn)
{
	int err = 0;

	if (conn->state == SIW_CONNECTING)
		err = await_tcp(conn);
	if (!err && conn->state == SIW_AWAIT_REPLY) {
		siw_conn_push(conn, false);
		err = await_reply(conn);
	} else if (conn->state == SIW_AWAIT_REQUEST) {
		err = await_request(conn);
	} else if (conn->state == SIW_OFFERED) {
		err = siw_conn_ended(conn);
	}

	if (conn->state >= SIW_AWAIT_RTR)
		return;
	if (!err && time_after_eq(jiffies, conn->deadline))
		err = -ETIMEDOUT;
	if (!err) {
		siw_conn_wake_at(conn, conn->deadline);
		return;
	}
	siw_why_lost(conn, err);
	if (conn->state == SIW_OFFERED && err == -ETIMEDOUT)
		siw_handshake_refuse(conn, NULL, 0);
	else
		siw_conn_close(conn, err);
}

int siw_handshake_accept(struct siw_conn *conn, struct iw_cm_id *cm_id,
			 const struct iw_cm_conn_param *param)
{
	struct siw_handshake *hs = conn->handshake;
	int err;

	wish(conn, param);
	mpa_answer(&hs->theirs, &hs->terms, &hs->ours);
	hs->ours.large_fpdus = hs->theirs.large_fpdus &&
			       siw_setting(conn->dev, SIW_SET_LARGE_FPDUS);
	set_private_data(hs, param->private_data, param->private_data_len);
	err = siw_conn_attach_qp(conn, cm_id, param->qpn) ?: siw_stream_start(conn, &hs->terms) ?:
	      send_frame(conn);
	if (err)
		return err;

	siw_conn_attach_cm_id(conn, cm_id);
	conn->rx.expects_empty_send = hs->terms.rtr == MPA_RTR_SEND;
	/* The stock siw never sets that bit, and we can take data right behind a reply. */
	conn->tx.held = hs->terms.rtr || !hs->theirs.large_fpdus;
	if (hs->terms.rtr) {
		finish(conn, SIW_AWAIT_RTR, SIW_CONNECTIONS_ACCEPTED);
	} else {
		conn->deadline = jiffies + RESPONDER_HOLD;
		siw_conn_report(conn, IW_CM_EVENT_ESTABLISHED, 0);
		finish(conn, SIW_STREAMING, SIW_CONNECTIONS_ACCEPTED);
	}
	siw_stream_step(conn);
	return 0;
}
