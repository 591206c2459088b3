# SPDX-License-Identifier: GPL-2.0
add_executable(loom-agent job.cpp main.cpp port.cpp request.cpp)
target_include_directories(loom-agent PRIVATE ../../include)
target_link_options(loom-agent PRIVATE -static -s)
