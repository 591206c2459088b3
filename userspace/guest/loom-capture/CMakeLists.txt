# SPDX-License-Identifier: GPL-2.0
add_executable(loom-capture brakes.cpp file.cpp infiniband.cpp main.cpp ring.cpp)
target_include_directories(loom-capture PRIVATE ../../include)
target_link_libraries(loom-capture PRIVATE kernel_shim)
target_link_options(loom-capture PRIVATE -static -s)
