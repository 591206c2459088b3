/* SPDX-License-Identifier: GPL-2.0 */
/* What both drivers need. */
#ifndef LOOM_COMPAT_DRIVER_H
#define LOOM_COMPAT_DRIVER_H

#include <linux/hrtimer.h>
#include <rdma/uverbs_ioctl.h>

/* The last parameter of create_cq, and the user's data in it: NULL for a kernel client. */
#ifdef LOOM_HAVE_CREATE_CQ_ATTRS
#define loom_cq_attrs struct uverbs_attr_bundle
#define loom_cq_udata(attrs) ((attrs) ? &(attrs)->driver_udata : NULL)
#else
#define loom_cq_attrs struct ib_udata
#define loom_cq_udata(attrs) (attrs)
#endif

static inline void loom_hrtimer_setup(struct hrtimer *timer,
				      enum hrtimer_restart (*function)(struct hrtimer *),
				      enum hrtimer_mode mode)
{
#ifdef LOOM_HAVE_HRTIMER_SETUP
	hrtimer_setup(timer, function, CLOCK_MONOTONIC, mode);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, mode);
	timer->function = function;
#endif
}

#endif
