# SPDX-License-Identifier: GPL-2.0
# loom-fabric under ASan and UBSan, for its tests and its fuzzers. Its files are compiled as two,
# which saves most of the time.
get_target_property(sources loom-fabric SOURCES)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
set(top "${PROJECT_SOURCE_DIR}")
set(flags -O1 -g1 -Wall -Werror -fsanitize=fuzzer-no-link,address,undefined
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -I "${top}/userspace/shim"
  -I "${PROJECT_BINARY_DIR}/userspace/shim" -I "${top}/kernel" -I "${top}/uapi"
  -I "${top}/userspace/include" -I "${top}/userspace")
set(for_c -std=gnu11 -include kernel.h)
set(for_cpp -std=c++20 --driver-mode=g++)

foreach(language IN ITEMS c cpp)
  set(own ${sources} "${top}/userspace/lib/text.cpp")
  list(FILTER own INCLUDE REGEX "\\.${language}$")
  list(TRANSFORM own REPLACE "(.+)" "#include \"\\1\"\n")
  string(JOIN "" text ${own})
  file(CONFIGURE OUTPUT all.${language} CONTENT "${text}")
  add_custom_command(OUTPUT ${language}.o DEPFILE ${language}.d VERBATIM
    DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/all.${language}"
    COMMAND clang ${for_${language}} ${flags} -MD -MF ${language}.d -c all.${language}
      -o ${language}.o)
endforeach()
add_custom_target(checked-objects DEPENDS c.o cpp.o)

function(checked_program name source suite)
  set(program "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}")
  add_custom_command(OUTPUT "${program}" DEPENDS "${source}" c.o cpp.o DEPFILE ${name}.d VERBATIM
    COMMAND clang ${for_cpp} ${flags} ${ARGN} -MD -MF ${name}.d "${source}" c.o cpp.o
      -o "${program}")
  add_custom_target(build-${name} ALL DEPENDS "${program}")
  add_dependencies(build-${name} checked-objects)
  add_dependencies(suite-${suite} build-${name})
endfunction()

checked_program(loom-fabric-checked "${top}/userspace/fabric/main.cpp" fabric)
foreach(name IN ITEMS topology_fuzzer fabric_fuzzer)
  checked_program(${name} "${top}/tests/fuzz/${name}.cpp" fuzz -fsanitize=fuzzer)
endforeach()

add_executable(bugs-across programs/bugs_across.cpp)
target_link_libraries(bugs-across PRIVATE loom)
loom_suite_uses(programs bugs-across)
