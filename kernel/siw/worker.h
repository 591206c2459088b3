/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_WORKER_H
#define LOOM_SIW_WORKER_H

#include "conn.h"

struct siw_conn *siw_worker_adopt(struct siw_device *dev, struct socket *sock,
				  enum siw_conn_state state);
void siw_worker_start(struct siw_conn *conn);

#endif
