/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_DEVICE_H
#define LOOM_SIW_DEVICE_H

#include <linux/netdevice.h>

int siw_device_add(const char *name, struct net_device *netdev);

#endif
