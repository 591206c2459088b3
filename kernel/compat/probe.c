// SPDX-License-Identifier: GPL-2.0
/*
 * What the kernel's headers offer. probe.mk compiles this file, and links it nowhere.
 *
 * A probe is an #ifdef whose first branch compiles only if the kernel has the thing,
 * and whose second only if it has what we use instead. None holds another #ifdef.
 */
#include <linux/build_bug.h>
#include <linux/hrtimer.h>
#include <linux/net.h>
#include <net/tcp.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

#define DECLARED(function) static_assert(sizeof(typeof(function) *))
/* Clashes with any declaration of that name, and with a macro. */
#define UNDECLARED(function) struct loom_probe *function(void)
#define TAKES(function, result, ...) \
	static_assert(__same_type(*(function), result(__VA_ARGS__)))
#define OPERATION(name) (((const struct ib_device_ops *)NULL)->name)

/* Including a missing header would end the compilation. */
#if __has_include("linux/unaligned.h")
#define UNALIGNED_MOVED true
#else
#define UNALIGNED_MOVED false
#endif

#ifdef LOOM_HAVE_LINUX_UNALIGNED_H
static_assert(UNALIGNED_MOVED);
#else
static_assert(!UNALIGNED_MOVED);
#endif

#ifdef LOOM_HAVE_HRTIMER_SETUP
DECLARED(hrtimer_setup);
#else
UNDECLARED(hrtimer_setup);
DECLARED(hrtimer_init);
#endif

#ifdef LOOM_HAVE_REGISTER_NET_SYSCTL_SZ
DECLARED(register_net_sysctl_sz);
#else
UNDECLARED(register_net_sysctl_sz);
#endif

#ifdef LOOM_HAVE_SOCKADDR_UNSIZED
TAKES(kernel_bind, int, struct socket *, struct sockaddr_unsized *, int);
#else
TAKES(kernel_bind, int, struct socket *, struct sockaddr *, int);
#endif

/* Not MSG_SPLICE_PAGES, which was defined before TCP obeyed it. */
#ifdef LOOM_HAVE_TCP_SENDPAGE_LOCKED
DECLARED(tcp_sendpage_locked);
#else
UNDECLARED(tcp_sendpage_locked);
static_assert(MSG_SPLICE_PAGES);
#endif

#ifdef LOOM_HAVE_IB_DEVICE_GET_NETDEV
DECLARED(ib_device_get_netdev);
#else
UNDECLARED(ib_device_get_netdev);
#endif

#ifdef LOOM_HAVE_IB_MARK_NAME_ASSIGNED_BY_USER
DECLARED(ib_mark_name_assigned_by_user);
#else
UNDECLARED(ib_mark_name_assigned_by_user);
#endif

#ifdef LOOM_HAVE_IB_UMEM_GET_VA
DECLARED(ib_umem_get_va);
#else
UNDECLARED(ib_umem_get_va);
DECLARED(ib_umem_get);
#endif

/* C cannot assert that a member is missing, but with the struct there nothing else can fail. */
#ifdef LOOM_HAVE_REPORT_PORT_EVENT
DECLARED(OPERATION(report_port_event));
#else
static_assert(sizeof(const struct ib_device_ops));
#endif

#ifdef LOOM_HAVE_CREATE_CQ_ATTRS
TAKES(OPERATION(create_cq), int, struct ib_cq *, const struct ib_cq_init_attr *,
	struct uverbs_attr_bundle *);
#else
TAKES(OPERATION(create_cq), int, struct ib_cq *, const struct ib_cq_init_attr *,
	struct ib_udata *);
#endif

#ifdef LOOM_HAVE_RESIZE_USER_CQ
DECLARED(OPERATION(resize_user_cq));
#define RESIZE_CQ OPERATION(resize_user_cq)
#else
DECLARED(OPERATION(resize_cq));
#define RESIZE_CQ OPERATION(resize_cq)
#endif

#ifdef LOOM_HAVE_UNSIGNED_CQ_SIZE
TAKES(RESIZE_CQ, int, struct ib_cq *, unsigned int, struct ib_udata *);
#else
TAKES(RESIZE_CQ, int, struct ib_cq *, int, struct ib_udata *);
#endif

#ifdef LOOM_HAVE_REG_USER_MR_DMAH
TAKES(OPERATION(reg_user_mr), struct ib_mr *, struct ib_pd *, u64, u64, u64, int,
	struct ib_dmah *, struct ib_udata *);
#else
TAKES(OPERATION(reg_user_mr), struct ib_mr *, struct ib_pd *, u64, u64, u64, int,
	struct ib_udata *);
#endif

#ifdef LOOM_HAVE_FLUSH
static_assert(IB_WR_FLUSH && IB_WR_ATOMIC_WRITE);
#else
enum { IB_WR_FLUSH, IB_WR_ATOMIC_WRITE };
#endif
