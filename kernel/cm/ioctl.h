/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_CM_IOCTL_H
#define LOOM_CM_IOCTL_H

struct file;

long lcm_ioctl(struct file *filp, unsigned int code, unsigned long address);

#endif
