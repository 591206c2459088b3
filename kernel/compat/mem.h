/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_COMPAT_MEM_H
#define LOOM_COMPAT_MEM_H

#include <rdma/ib_umem.h>

#ifdef LOOM_HAVE_IB_UMEM_GET_VA
#define ib_umem_get ib_umem_get_va
#endif

/* What reg_user_mr takes before its last parameter. */
#ifdef LOOM_HAVE_REG_USER_MR_DMAH
#define LOOM_DMA_HANDLE struct ib_dmah *dmah,
#define loom_reg_mr_has_dma_handle() (!!dmah)
#else
#define LOOM_DMA_HANDLE
#define loom_reg_mr_has_dma_handle() false
#endif

#endif
