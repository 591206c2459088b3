/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_LISTEN_H
#define LOOM_SIW_LISTEN_H

#include <rdma/iw_cm.h>

int siw_create_listen(struct iw_cm_id *cm_id, int backlog);
int siw_destroy_listen(struct iw_cm_id *cm_id);

#endif
