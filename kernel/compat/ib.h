/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_COMPAT_IB_H
#define LOOM_COMPAT_IB_H

/* The last parameter of create_cq. */
#ifdef LOOM_HAVE_CREATE_CQ_ATTRS
#define FAB_CREATE_CQ_TAIL struct uverbs_attr_bundle *attrs
#else
#define FAB_CREATE_CQ_TAIL struct ib_udata *udata
#endif

/* The operation that resizes a CQ, and the type of its size. */
#ifdef LOOM_HAVE_RESIZE_USER_CQ
#define FAB_RESIZE_CQ resize_user_cq
#else
#define FAB_RESIZE_CQ resize_cq
#endif

#ifdef LOOM_HAVE_UNSIGNED_CQ_SIZE
#define FAB_CQ_SIZE unsigned int
#else
#define FAB_CQ_SIZE int
#endif

#endif
