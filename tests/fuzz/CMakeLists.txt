# SPDX-License-Identifier: GPL-2.0
# Each <name>_fuzzer.c is built alone, by clang: it includes the kernel source that it exercises.

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(program "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}")
  add_custom_command(OUTPUT "${program}" DEPENDS "${source}" DEPFILE ${name}.d VERBATIM
    COMMAND clang -std=gnu11 -O1 -g -Wall -Werror -fsanitize=fuzzer,address,undefined
      -fno-sanitize-recover=all -I "${PROJECT_SOURCE_DIR}/userspace/shim"
      -I "${PROJECT_BINARY_DIR}/userspace/shim"
      -I "${PROJECT_SOURCE_DIR}/kernel" -I "${PROJECT_SOURCE_DIR}/kernel/include"
      -I "${PROJECT_SOURCE_DIR}/uapi" -include kernel.h
      -MD -MF ${name}.d "${source}" -o "${program}")
  add_custom_target(build-${name} ALL DEPENDS "${program}")
  loom_suite_uses(build-${name})
endforeach()
