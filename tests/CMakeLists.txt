# SPDX-License-Identifier: GPL-2.0
find_package(GTest CONFIG REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC loom GTest::gmock_main)
target_precompile_headers(test_support PRIVATE <gmock/gmock.h> <gtest/gtest.h> <chrono>
  <filesystem> <fstream> <functional> <future> <optional> <random> <span> <thread>)

# `make check SUITE=name` builds the target suite-<name>.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*.py */*.cpp)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  add_custom_target(suite-${folder})
  add_dependencies(suite-${folder} loom-agent loom-switch)
endforeach()

# Names the programs that this folder's tests run.
function(loom_suite_uses)
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}/tests" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REGEX REPLACE "/.*" "" suite "${folder}")
  add_dependencies(suite-${suite} ${ARGN})
endfunction()

# Builds this folder's *.cpp into a program such as siw_wire_test, whose cases pytest lists and runs.
#   RDMA_CORE_65     link conda-forge's rdma-core 65; the cases are skipped without it
#   USES target...   as loom_suite_uses
function(loom_test_suite)
  cmake_parse_arguments(arg RDMA_CORE_65 "" USES ${ARGN})
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}/tests" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REPLACE / _ target ${folder}_test)
  set(skip "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${target}.skip")
  file(REMOVE "${skip}")
  if(arg_RDMA_CORE_65 AND NOT LOOM_RDMA_CORE_65)
    file(WRITE "${skip}" "rdma-core 65 needs a conda client: micromamba, mamba or conda")
    return()
  endif()

  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE test_support)
  target_precompile_headers(${target} REUSE_FROM test_support)
  if(arg_RDMA_CORE_65)
    target_include_directories(${target} SYSTEM PRIVATE "${LOOM_RDMA_CORE_65}/include")
    target_link_directories(${target} PRIVATE "${LOOM_RDMA_CORE_65}/lib")
    target_link_options(${target} PRIVATE "LINKER:-rpath-link,${LOOM_RDMA_CORE_65}/lib")
  endif()
  loom_suite_uses(${target} ${arg_USES})
endfunction()

# It uses no C library, so it needs no 32-bit one. The kernel's asm/ headers serve both sizes.
function(loom_32bit_program target source)
  add_executable(${target} ${source})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/uapi")
  target_compile_options(${target} PRIVATE -m32 -ffreestanding -fno-pie -fno-stack-protector
    -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
  target_link_options(${target} PRIVATE -m32 -nostdlib -static -e start)
endfunction()

loom_add_folders(* */*)
