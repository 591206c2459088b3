# SPDX-License-Identifier: GPL-2.0
# Each <name>_fuzzer.c is built alone, by clang: it includes the kernel source that it exercises.

# shim/kernel.h stands in for these headers, so they are empty.
foreach(header IN ITEMS array_size bitfield bits build_bug export kernel math minmax string
    unaligned align compiler)
  file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/empty/linux/${header}.h" CONTENT "")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(program "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}")
  add_custom_command(OUTPUT "${program}" DEPENDS "${source}" DEPFILE ${name}.d VERBATIM
    COMMAND clang -std=gnu11 -O1 -g -Wall -Werror -fsanitize=fuzzer,address,undefined
      -fno-sanitize-recover=all -I "${CMAKE_CURRENT_SOURCE_DIR}/shim" -I empty
      -I "${PROJECT_SOURCE_DIR}/kernel" -I "${PROJECT_SOURCE_DIR}/kernel/include"
      -I "${PROJECT_SOURCE_DIR}/uapi" -include kernel.h
      -MD -MF ${name}.d "${source}" -o "${program}")
  add_custom_target(build-${name} ALL DEPENDS "${program}")
  loom_suite_uses(build-${name})
endforeach()
