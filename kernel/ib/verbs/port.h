/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_PORT_H
#define LOOMIB_PORT_H

#include "hca.h"

extern const struct ib_device_ops loomib_port_ops;

#endif
