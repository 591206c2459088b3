# SPDX-License-Identifier: GPL-2.0
add_library(guest_common STATIC port.cpp)
target_include_directories(guest_common PUBLIC . ../../include)
target_link_options(guest_common INTERFACE -static -s)
