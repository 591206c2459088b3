# SPDX-License-Identifier: GPL-2.0
add_executable(qp-hog programs/hog.cpp)
target_link_libraries(qp-hog PRIVATE loom)
loom_test_suite(USES programs loom-bench qp-hog)
