# SPDX-License-Identifier: GPL-2.0
add_executable(loom-barrier main.cpp)
target_link_libraries(loom-barrier PRIVATE guest_common)
