/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_CONNECT_H
#define LOOM_SIW_CONNECT_H

#include <rdma/iw_cm.h>

int siw_connect(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param);
int siw_accept(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param);
int siw_reject(struct iw_cm_id *cm_id, const void *private_data, u8 len);

#endif
