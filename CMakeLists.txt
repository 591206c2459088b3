# SPDX-License-Identifier: GPL-2.0
cmake_minimum_required(VERSION 3.25)
file(STRINGS VERSION version)
project(rdma-loom VERSION ${version} LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -g1)
include(GNUInstallDirs)

# Adds each folder that matches and has a CMakeLists.txt.
function(loom_add_folders)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt)
  file(GLOB lists CONFIGURE_DEPENDS ${ARGN})
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
endfunction()

add_subdirectory(userspace)
add_subdirectory(ci/packaging)
if(LOOM_TESTS)
  add_subdirectory(tests)
endif()
