/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_SYSFS_H
#define LOOMIB_SYSFS_H

#include "hca.h"

extern const struct attribute_group loomib_device_group;
extern const struct loom_fault_ops loomib_fault_ops;

#endif
