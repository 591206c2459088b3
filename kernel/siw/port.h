/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_PORT_H
#define LOOM_SIW_PORT_H

#include "siw.h"

void siw_port_init(struct siw_device *dev, struct net_device *netdev);
void siw_port_changed(struct siw_device *dev);
void siw_address_changed(struct siw_device *dev, struct net_device *netdev);

#endif
