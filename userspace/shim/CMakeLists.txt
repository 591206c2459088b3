# SPDX-License-Identifier: GPL-2.0
# kernel.h stands in for these headers, so they are empty.
foreach(header IN ITEMS array_size bitfield bits build_bug export kernel math minmax string
    unaligned align compiler)
  file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/linux/${header}.h" CONTENT "")
endforeach()

add_library(kernel_shim INTERFACE)
target_include_directories(kernel_shim INTERFACE . "${CMAKE_CURRENT_BINARY_DIR}"
  "${PROJECT_SOURCE_DIR}/kernel" "${PROJECT_SOURCE_DIR}/kernel/include")
target_compile_options(kernel_shim INTERFACE $<$<COMPILE_LANGUAGE:C>:-includekernel.h>)
