/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Included ahead of every source file. This folder holds every difference
 * between the supported kernels; no other file tests for one. The LOOM_HAVE_
 * macros are the answers to probe.c.
 */
#ifndef LOOM_COMPAT_H
#define LOOM_COMPAT_H

#include <linux/version.h>

/* Only for behaviour that no header shows, and only if a backport of it does no harm. */
#define LOOM_KERNEL_FROM(major, minor) \
	(LINUX_VERSION_CODE >= KERNEL_VERSION(major, minor, 0))

#ifdef LOOM_HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#endif
