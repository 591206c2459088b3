# SPDX-License-Identifier: GPL-2.0
# What `make install` lays out. The launcher builds the modules for the kernel that it boots, so
# their source is installed beside it, as it lies in a checkout.
set(home lib/rdma-loom)
set(top "${PROJECT_SOURCE_DIR}")

install(FILES "${top}/Kbuild" DESTINATION ${home})
install(DIRECTORY "${top}/kernel" "${top}/uapi" DESTINATION ${home} FILES_MATCHING
  PATTERN *.c PATTERN *.h PATTERN *.mk PATTERN Kbuild PATTERN *.mod.c EXCLUDE)
install(DIRECTORY "${top}/vm" DESTINATION ${home}
  PATTERN __pycache__ EXCLUDE PATTERN demo.* EXCLUDE
  REGEX "/vm/(rdma-loom|guest/init|guest/bin/[^/]+)$" PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(launcher "${CMAKE_CURRENT_BINARY_DIR}/rdma-loom")
file(CREATE_LINK ../${home}/vm/rdma-loom "${launcher}" SYMBOLIC)
install(FILES "${launcher}" TYPE BIN)
install(FILES rdma-loom.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

install(TARGETS loom)
install(DIRECTORY "${top}/userspace/include/loom" "${top}/uapi/loom" TYPE INCLUDE)
file(RELATIVE_PATH to_prefix "/${CMAKE_INSTALL_LIBDIR}/pkgconfig" /)
configure_file(rdma-loom.pc.in rdma-loom.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/rdma-loom.pc"
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
