/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_HANDSHAKE_H
#define LOOM_SIW_HANDSHAKE_H

#include <rdma/iw_cm.h>

#include "mpa.h"

/* iw_cm has eight bits for the length. */
#define SIW_MAX_PRIVATE		U8_MAX

struct siw_conn;

struct siw_handshake {
	struct sockaddr_storage local;
	struct sockaddr_storage remote;
	struct mpa_terms terms;
	struct mpa_frame ours;
	struct mpa_frame theirs;
	u8 our_private[SIW_MAX_PRIVATE];
	u16 received;
	u8 input[MPA_MAX_FRAME];
	u8 output[MPA_MAX_FRAME];
};

/* All are called with the socket locked. */
void siw_handshake_prepare(struct siw_conn *conn, const struct iw_cm_conn_param *param);
void siw_handshake_step(struct siw_conn *conn);
int siw_handshake_accept(struct siw_conn *conn, struct iw_cm_id *cm_id,
			 const struct iw_cm_conn_param *param);
void siw_handshake_refuse(struct siw_conn *conn, const void *private_data, u8 len);

#endif
