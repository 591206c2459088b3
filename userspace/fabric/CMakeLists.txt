# SPDX-License-Identifier: GPL-2.0
file(GLOB plain CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernel/ib/subnet/*.c")
list(APPEND plain "${PROJECT_SOURCE_DIR}/kernel/ib/link/wire.c")
file(GLOB sources CONFIGURE_DEPENDS *.cpp)

add_executable(loom-fabric ${sources} ${plain})
target_link_libraries(loom-fabric PRIVATE loom kernel_shim)
target_link_options(loom-fabric PRIVATE -static -s)

install(TARGETS loom-fabric)
install(FILES loom-fabric.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
