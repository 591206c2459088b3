/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_LOOPBACK_H
#define LOOM_SIW_LOOPBACK_H

#include <linux/socket.h>

#include "siw.h"

bool siw_is_loopback(const struct sockaddr_storage *addr);
bool siw_serves_loopback(struct siw_device *dev, struct net *net, int family);
bool siw_replace_loopback(struct siw_device *dev, struct sockaddr_storage *addr);

#endif
