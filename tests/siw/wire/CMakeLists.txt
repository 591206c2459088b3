# SPDX-License-Identifier: GPL-2.0
add_executable(every-opcode programs/every_opcode.cpp)
target_link_libraries(every-opcode PRIVATE loom)
loom_test_suite(USES every-opcode)
target_sources(siw_wire_test PRIVATE ../common.cpp)
