/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_COMPAT_UCMA_H
#define LOOM_COMPAT_UCMA_H

/* Older kernels find the end of a sysctl table by an empty entry; newer ones refuse it. */
#ifdef LOOM_HAVE_REGISTER_NET_SYSCTL_SZ
#define UCMA_SYSCTL_END
#else
#define UCMA_SYSCTL_END {}
#endif

#endif
