# SPDX-License-Identifier: GPL-2.0
loom_test_suite(RDMA_CORE_65)
