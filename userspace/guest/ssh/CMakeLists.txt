# SPDX-License-Identifier: GPL-2.0
add_executable(ssh main.cpp options.cpp)
target_link_libraries(ssh PRIVATE guest_common)
