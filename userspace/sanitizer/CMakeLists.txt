# SPDX-License-Identifier: GPL-2.0
add_library(sanitizer_common OBJECT finding.cpp launch.cpp)
set_target_properties(sanitizer_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(sanitizer_common PRIVATE -fno-exceptions)
target_include_directories(sanitizer_common PUBLIC . ../include)

# It is loaded into programs of any host, whose C++ library may be older or newer than ours. Without
# exceptions, its frames need nothing of its own unwinder when a thread is cancelled through them.
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map")
add_library(sanitizer_library MODULE ${sources})
set_target_properties(sanitizer_library PROPERTIES OUTPUT_NAME loom-sanitize
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" LINK_DEPENDS "${exports}")
target_compile_options(sanitizer_library PRIVATE -O2 -flto -fno-exceptions -ftls-model=initial-exec)
target_link_libraries(sanitizer_library PRIVATE sanitizer_common backtrace)
target_link_options(sanitizer_library PRIVATE -flto -flto-partition=one -static-libstdc++ -static-libgcc -s
  "LINKER:--version-script=${exports},--gc-sections,-z,defs,-z,now,--wrap=__isoc23_strtoul")
# The toolbox's compiler points all that it links at the toolbox's libraries.
set(libraries "${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
add_custom_command(TARGET sanitizer_library POST_BUILD VERBATIM
  COMMAND "${libraries}/ld-linux-x86-64.so.2" --library-path "${libraries}"
    "${CMAKE_SYSROOT}/usr/bin/patchelf" --remove-rpath "$<TARGET_FILE:sanitizer_library>")
install(TARGETS sanitizer_library DESTINATION lib/rdma-loom/bin)
# GCC keeps this among its own headers, where other tools do not look. It also has the notice that
# must go with a binary that includes libbacktrace.
find_file(header backtrace.h PATHS ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES} REQUIRED)
configure_file("${header}" include/backtrace.h COPYONLY)
target_include_directories(sanitizer_library SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/include")
install(FILES "${header}" DESTINATION lib/rdma-loom/notices)

file(GLOB sources CONFIGURE_DEPENDS command/*.cpp)
add_executable(loom-sanitize ${sources})
target_link_libraries(loom-sanitize PRIVATE sanitizer_common guest_common loom)
add_dependencies(loom-sanitize sanitizer_library)

# A link, as it finds the library beside itself.
file(CREATE_LINK ../lib/rdma-loom/bin/loom-sanitize "${CMAKE_CURRENT_BINARY_DIR}/loom-sanitize" SYMBOLIC)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/loom-sanitize" TYPE BIN)
install(FILES loom-sanitize.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
