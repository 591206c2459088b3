# SPDX-License-Identifier: GPL-2.0
add_executable(cm-pingpong main.cpp)
target_link_libraries(cm-pingpong PRIVATE loom_standalone)
