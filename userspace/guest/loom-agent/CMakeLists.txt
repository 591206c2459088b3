# SPDX-License-Identifier: GPL-2.0
add_executable(loom-agent job.cpp login.cpp main.cpp overlay.cpp request.cpp)
target_link_libraries(loom-agent PRIVATE guest_common)
