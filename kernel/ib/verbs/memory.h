/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_MEMORY_H
#define LOOMIB_MEMORY_H

#include "hca.h"

extern const struct ib_device_ops loomib_memory_ops;

#endif
