# SPDX-License-Identifier: GPL-2.0
loom_test_suite(USES cm-pingpong loom-sa service-demo)
