// SPDX-License-Identifier: GPL-2.0
// Registration, and the ways in which a program gives its memory back.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "buffers.hpp"
#include "lifetimes.hpp"
#include "object_hooks.hpp"
#include "real.hpp"
#include "regions.hpp"

namespace loom::sanitizer {
namespace {

// A GPU's memory has addresses too. Memory that is paged on demand need not be there at all.
Region::Backing backing_of(void* start, size_t length, unsigned access) {
  if (access & IBV_ACCESS_ON_DEMAND) return Region::kDoubtful;
  char byte = 0;
  const iovec ours{&byte, 1}, theirs{start, 1};
  const bool faults =
      length && ::process_vm_readv(::getpid(), &ours, 1, &theirs, 1, 0) < 0 && errno == EFAULT;
  return faults ? Region::kForeign : Region::kHost;
}

ibv_mr* registered(ibv_pd* pd, ibv_mr* mr, uint64_t iova, unsigned access,
                   std::optional<Region::Backing> backing) {
  Device* const device = Device::of(pd->context);
  if (!mr || !device) return mr;
  const Lock lock;
  remember(mr, "memory region", {pd->context, pd});
  add_region(*device, mr->lkey,
             {mr, pd->handle, reinterpret_cast<uintptr_t>(mr->addr),
              access & IBV_ACCESS_ZERO_BASED ? 0 : iova, mr->length, access,
              backing ? *backing : backing_of(mr->addr, mr->length, access), Stack::here()});
  return mr;
}

ibv_mr* opaque(ibv_pd* pd, ibv_mr* mr) { return registered(pd, mr, 0, 0, Region::kUnknown); }

std::optional<Region> withdraw(const ibv_mr* mr) {
  const Lock lock;
  Device* const device = Device::of(mr->context);
  Region* const region = device ? find_region(*device, mr) : nullptr;
  if (!region) return {};
  lose_region(*device, *region);
  const Region was = *region;
  remove_region(*device, mr->lkey, *region);
  return was;
}

int deregister(ibv_mr* mr, const char* call, const std::function<int()>& real) {
  const auto was = withdraw(mr);
  const int result = destroy(mr, call, real);
  if (const Lock lock; result && was) add_region(*Device::of(mr->context), mr->lkey, *was);
  return result;
}

ibv_mr* alloc_null_mr(ibv_pd* pd) {
  return opaque(pd, Device::of(pd->context)->real.alloc_null_mr(pd));
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* memory, uint64_t offset, size_t length, unsigned access) {
  return opaque(pd, Device::of(pd->context)->real.reg_dm_mr(pd, memory, offset, length, access));
}

bool matters(const void* memory) { return has_regions() && memory && !Lock::is_held(); }

void lose(const void* memory, size_t size, const char* how) {
  const Lock lock;
  lose_memory(reinterpret_cast<uintptr_t>(memory), size, how);
}

}  // namespace

void watch_region_making(verbs_context& context) {
  context.alloc_null_mr = alloc_null_mr;
  context.reg_dm_mr = reg_dm_mr;
}

LOOM_HOOK(ibv_mr*, ibv_reg_mr_iova2, ibv_pd* pd, void* start, size_t length, uint64_t iova,
          unsigned access) {
  return registered(pd, LOOM_VERB(ibv_reg_mr_iova2)(pd, start, length, iova, access), iova, access,
                    {});
}

// In libibverbs these two only call that one, with or without passing its hook.
LOOM_HOOK(ibv_mr*, ibv_reg_mr_iova, ibv_pd* pd, void* start, size_t length, uint64_t iova,
          int access) {
  return hook_ibv_reg_mr_iova2(pd, start, length, iova, access);
}

LOOM_HOOK(ibv_mr*, ibv_reg_mr, ibv_pd* pd, void* start, size_t length, int access) {
  return hook_ibv_reg_mr_iova2(pd, start, length, reinterpret_cast<uintptr_t>(start), access);
}

LOOM_HOOK(ibv_mr*, ibv_reg_dmabuf_mr, ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova,
          int fd, int access) {
  return registered(pd, LOOM_VERB(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access), iova,
                    access, Region::kForeign);
}

LOOM_HOOK(ibv_mr*, ibv_reg_mr_ex, ibv_pd* pd, void* attributes) {
  return opaque(pd, LOOM_VERB(ibv_reg_mr_ex)(pd, attributes));
}

LOOM_HOOK(ibv_mr*, ibv_import_mr, ibv_pd* pd, uint32_t handle) {
  return opaque(pd, LOOM_VERB(ibv_import_mr)(pd, handle));
}

LOOM_HOOK(int, ibv_rereg_mr, ibv_mr* mr, int changes, ibv_pd* pd, void* start, size_t length,
          int access) {
  const auto was = withdraw(mr);
  const int error = LOOM_VERB(ibv_rereg_mr)(mr, changes, pd, start, length, access);
  if (!was) return error;
  if (error) changes = 0;
  const bool has_moved = changes & IBV_REREG_MR_CHANGE_TRANSLATION;
  registered(mr->pd, mr, has_moved ? reinterpret_cast<uintptr_t>(start) : was->iova,
             changes & IBV_REREG_MR_CHANGE_ACCESS ? access : was->access,
             has_moved ? std::nullopt : std::optional(was->backing));
  return error;
}

LOOM_HOOK(int, ibv_dereg_mr, ibv_mr* mr) {
  return deregister(mr, "ibv_dereg_mr", [=] { return LOOM_VERB(ibv_dereg_mr)(mr); });
}

LOOM_HOOK(void, ibv_unimport_mr, ibv_mr* mr) {
  deregister(mr, "ibv_unimport_mr", [=] {
    LOOM_VERB(ibv_unimport_mr)(mr);
    return 0;
  });
}

LOOM_HOOK(void, free, void* memory) {
  // Finding the real one can free something, which then stays.
  static constinit std::atomic<void*> real;
  static constinit thread_local bool is_finding = false;
  if (!real.load(std::memory_order_relaxed)) {
    if (std::exchange(is_finding, true)) return;
    real = find_real(nullptr, "free");
  }
  if (matters(memory)) lose(memory, ::malloc_usable_size(memory), "freed at");
  reinterpret_cast<void (*)(void*)>(real.load(std::memory_order_relaxed))(memory);
}

// The Lock is held across it, or another thread could use the old block before that is noted.
LOOM_HOOK(void*, realloc, void* memory, size_t size) {
  const auto real = LOOM_NEXT(realloc);
  if (!matters(memory)) return real(memory, size);
  void* result = nullptr;
  {
    const Lock lock;
    const auto start = reinterpret_cast<uintptr_t>(memory);
    const size_t before = ::malloc_usable_size(memory);
    result = real(memory, size);
    const size_t kept = result == memory ? size : !result && size ? before : 0;
    if (kept < before) lose_memory(start + kept, before - kept, "freed at");
  }
  if (!result && size) errno = ENOMEM;
  return result;
}

LOOM_HOOK(int, munmap, void* memory, size_t size) {
  if (matters(memory)) lose(memory, size, "unmapped at");
  return LOOM_NEXT(munmap)(memory, size);
}

// The last argument is there only with MREMAP_FIXED. Otherwise it is a register that nobody reads.
LOOM_HOOK(void*, mremap, void* memory, size_t size, size_t new_size, int flags, void* target) {
  void* const result = LOOM_NEXT(mremap)(memory, size, new_size, flags, target);
  const size_t kept = result == MAP_FAILED ? size : result == memory ? new_size : 0;
  if (kept < size && matters(memory))
    lose(static_cast<char*>(memory) + kept, size - kept, "unmapped at");
  return result;
}

// Nothing says how long the segment was, so from here on each buffer behind it is looked for.
LOOM_HOOK(int, shmdt, const void* memory) {
  if (matters(memory)) {
    const Lock lock;
    const auto start = reinterpret_cast<uintptr_t>(memory);
    doubt_regions(start, ~start);
    lose_memory(start, 1, "unmapped at");
  }
  return LOOM_NEXT(shmdt)(memory);
}

}  // namespace loom::sanitizer
