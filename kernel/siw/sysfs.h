/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_SYSFS_H
#define LOOM_SIW_SYSFS_H

#include "siw.h"

extern const struct attribute_group siw_sysfs_group;
void siw_settings_init(struct siw_device *dev);

#endif
