# SPDX-License-Identifier: GPL-2.0
add_executable(loom-inject main.cpp)
target_link_libraries(loom-inject PRIVATE loom_standalone)

install(TARGETS loom-inject)
install(FILES loom-inject.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
