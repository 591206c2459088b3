/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_CHARDEV_H
#define LOOM_CM_CHARDEV_H

#include <linux/miscdevice.h>

extern struct miscdevice lcm_misc;

#endif
