# SPDX-License-Identifier: GPL-2.0
add_executable(loom-switch main.cpp)
target_include_directories(loom-switch PRIVATE ../include)
target_link_options(loom-switch PRIVATE -static -s)
