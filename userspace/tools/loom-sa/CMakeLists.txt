# SPDX-License-Identifier: GPL-2.0
add_executable(loom-sa commands.cpp fields.cpp main.cpp output.cpp server.cpp service_file.cpp
  store.cpp)
target_link_libraries(loom-sa PRIVATE loom_standalone)
# The parser of options runs once, and optimising it would double the time of the build.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS loom-sa)
install(FILES loom-sa.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
