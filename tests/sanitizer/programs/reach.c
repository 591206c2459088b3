// SPDX-License-Identifier: GPL-2.0
// Leaks a protection domain. With LOADS it loads libibverbs itself: by dlsym, or with an argument
// by dlvsym.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>

#ifdef LOADS
#define VERB(name) \
  ((__typeof__(&(name)))(argc > 1 ? dlvsym(library, #name, "IBVERBS_1.1") : dlsym(library, #name)))
#else
#define VERB(name) name
#endif

int main(int argc, char** argv) {
  (void)argc;
  (void)argv;
#ifdef LOADS
  if (dlsym(RTLD_DEFAULT, "ibv_open_device")) return 3;
  void* library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  // What follows this program is the sanitizer, but only if dlsym() knows who has called it.
  if (dlsym(RTLD_NEXT, "munmap") != dlsym(RTLD_DEFAULT, "munmap")) return 2;
#endif
  struct ibv_context* context = VERB(ibv_open_device)(VERB(ibv_get_device_list)(NULL)[0]);
  return !VERB(ibv_alloc_pd)(context);  // here: reach
}
