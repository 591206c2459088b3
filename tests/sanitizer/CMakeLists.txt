# SPDX-License-Identifier: GPL-2.0
foreach(name IN ITEMS misuses causes)
  add_executable(${name} programs/${name}.cpp)
  target_link_libraries(${name} PRIVATE loom)
endforeach()

# One program, with each way of reaching libibverbs.
foreach(way IN ITEMS linked static embedded loading)
  add_executable(reach-${way} programs/reach.c)
  loom_suite_uses(reach-${way})
endforeach()
find_package(PkgConfig REQUIRED)
pkg_check_modules(VERBS REQUIRED libibverbs)
list(REMOVE_ITEM VERBS_STATIC_LIBRARIES pthread)
set(archives "$<LINK_GROUP:RESCAN,${VERBS_STATIC_LIBRARIES}>")
target_link_libraries(reach-linked PRIVATE ibverbs)
target_link_libraries(reach-static PRIVATE -static -Wl,-u,verbs_provider_all ${archives})
target_link_libraries(reach-embedded PRIVATE -Wl,-Bstatic,-u,verbs_provider_all ${archives} -Wl,-Bdynamic)
target_compile_definitions(reach-loading PRIVATE LOADS)

add_dependencies(suite-programs reach-linked)
loom_suite_uses(misuses causes programs)
