# SPDX-License-Identifier: GPL-2.0
# loom-sanitize cannot watch a static program. This one needs the toolbox, and so is not installed.
add_executable(early-reuse main.cpp)
set_target_properties(early-reuse PROPERTIES NEEDS_TOOLBOX ON)
target_link_libraries(early-reuse PRIVATE loom)
