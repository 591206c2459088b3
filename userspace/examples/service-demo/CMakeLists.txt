# SPDX-License-Identifier: GPL-2.0
add_executable(service-demo main.cpp)
target_link_libraries(service-demo PRIVATE loom_standalone)
