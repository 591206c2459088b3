// SPDX-License-Identifier: GPL-2.0
// How a hook takes a function's name, and finds the function that it stands before.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

// Begins the definition of hook_NAME, which the program calls as NAME. The C headers' own
// declarations and macros are thus left alone.
#define LOOM_HOOK(Result, name, ...)                         \
  extern "C" Result hook_##name(__VA_ARGS__) __asm__(#name); \
  extern "C" Result hook_##name(__VA_ARGS__)

// The function NAME of the library whose file's name begins with LIBRARY. It has the hook's type.
#define LOOM_REAL_IN(library, name)                              \
  reinterpret_cast<decltype(&hook_##name)>([] {                  \
    static constinit std::atomic<void*> found;                   \
    return ::loom::sanitizer::remembered(found, library, #name); \
  }())
#define LOOM_VERB(name) LOOM_REAL_IN("libibverbs", name)
// The next function NAME in the order of loading.
#define LOOM_NEXT(name) LOOM_REAL_IN(nullptr, name)

namespace loom::sanitizer {

void* find_real(const char* library, const char* name);

inline void* remembered(std::atomic<void*>& found, const char* library, const char* name) {
  void* function = found.load(std::memory_order_acquire);
  if (!function) found = function = find_real(library, name);
  return function;
}

// The verbs that are called under the Lock. Finding them takes the loader's, so the first call of
// this comes before that, when a device is opened.
struct Queries {
  decltype(&::ibv_query_device) device;
  decltype(&::ibv_query_gid) gid;
  decltype(&::ibv_query_qp) qp;
  decltype(&::ibv_wc_status_str) status_name;
};
const Queries& queries();

// The path that this library was loaded by.
const char* own_path();

}  // namespace loom::sanitizer
