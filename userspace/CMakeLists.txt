# SPDX-License-Identifier: GPL-2.0
add_compile_options(-O1)

file(GLOB sources CONFIGURE_DEPENDS lib/*.cpp)
add_library(loom STATIC ${sources})
target_include_directories(loom PUBLIC include "${PROJECT_SOURCE_DIR}/uapi")
target_link_libraries(loom PUBLIC rdmacm ibverbs ibumad pthread)

# What is installed must run on any Linux and without the toolbox, so it takes its libraries along.
find_package(PkgConfig REQUIRED)
pkg_check_modules(RDMA REQUIRED librdmacm libibverbs libibumad)
add_library(loom_standalone INTERFACE)
target_link_libraries(loom_standalone INTERFACE loom
  "$<LINK_GROUP:RESCAN,${RDMA_STATIC_LIBRARIES}>")
target_link_options(loom_standalone INTERFACE -static LINKER:-u,verbs_provider_all)

loom_add_folders(shim tools/* examples/* guest/* switch fabric sanitizer bench)

# All but the benchmark: what the launcher runs, and what a guest has on its PATH.
add_custom_target(programs)
get_directory_property(folders SUBDIRECTORIES)
list(FILTER folders EXCLUDE REGEX "/(bench|shim)$")
foreach(folder IN LISTS folders)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  add_dependencies(programs ${targets})
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(stays ${target} NEEDS_TOOLBOX)
    if(type STREQUAL EXECUTABLE AND NOT stays)
      install(TARGETS ${target} DESTINATION lib/rdma-loom/bin)
    endif()
  endforeach()
endforeach()
