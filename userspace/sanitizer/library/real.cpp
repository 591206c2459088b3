// SPDX-License-Identifier: GPL-2.0
#include "real.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

// The C++ library reads its tunables with this, and is all that would ask for glibc 2.38.
extern "C" unsigned long old_strtoul(const char*, char**, int) __asm__("strtoul");
extern "C" unsigned long __wrap___isoc23_strtoul(const char* text, char** end, int base) {
  return old_strtoul(text, end, base);
}

namespace loom::sanitizer {
namespace {

// It is not simply called, as it has a hook.
decltype(&::dlsym) real_dlsym() {
  static constinit std::atomic<void*> found;
  if (!found) found = ::dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return reinterpret_cast<decltype(&::dlsym)>(found.load());
}

// A plugin may have loaded it for itself alone, and a wheel under a name of its own. The handle is
// never closed, so that its functions stay.
[[gnu::noinline]] void* open_loaded(std::string_view library) {
  struct Search {
    std::string_view library;
    const char* path;
  } search{library, nullptr};
  const auto look = [](dl_phdr_info* module, size_t, void* data) -> int {
    Search& search = *static_cast<Search*>(data);
    const std::string_view path = module->dlpi_name;
    if (path.substr(path.rfind('/') + 1).starts_with(search.library)) search.path = path.data();
    return search.path != nullptr;
  };
  return ::dl_iterate_phdr(look, &search) ? ::dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD)
                                          : RTLD_NEXT;
}

// The library that would have a function of this name, if it is one of RDMA's.
const char* library_of(std::string_view name) {
  if (name.starts_with("ibv_")) return "libibverbs";
  if (name.starts_with("rdma_")) return "librdmacm";
  if (name.starts_with("mlx5dv_")) return "libmlx5";
  return name.starts_with("efadv_") ? "libefa" : nullptr;
}

void* hook_called(const char* name) {
  static void* const self = ::dlopen(own_path(), RTLD_LAZY | RTLD_NOLOAD);
  return real_dlsym()(self, name);
}

template <typename Function>
void find_verb(Function& function, const char* name) {
  function = reinterpret_cast<Function>(find_real("libibverbs", name));
}

}  // namespace

void* find_real(const char* library, const char* name) {
  void* const function = real_dlsym()(library ? open_loaded(library) : RTLD_NEXT, name);
  if (function) return function;
  std::fprintf(stderr, "loom-sanitize: the program calls %s, which no library of its has\n", name);
  std::abort();
}

const Queries& queries() {
  static const Queries only = [] {
    Queries found;
    find_verb(found.device, "ibv_query_device");
    find_verb(found.gid, "ibv_query_gid");
    find_verb(found.qp, "ibv_query_qp");
    find_verb(found.status_name, "ibv_wc_status_str");
    return found;
  }();
  return only;
}

const char* own_path() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&own_path), &self);
  return self.dli_fname;
}

// For a program that loads libibverbs itself, or asks whether it has a verb. dlsym() finds out who
// calls it from its return address, so the last call here must be a jump.
LOOM_HOOK(void*, dlsym, void* handle, const char* name) {
  const char* const library = handle == RTLD_NEXT ? nullptr : library_of(name);
  if (void* const hook = library ? hook_called(name) : nullptr) {
    return real_dlsym()(handle == RTLD_DEFAULT ? open_loaded(library) : handle, name) ? hook
                                                                                      : nullptr;
  }
  return real_dlsym()(handle, name);
}

}  // namespace loom::sanitizer
