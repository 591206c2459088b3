// SPDX-License-Identifier: GPL-2.0
// Devices and their plain objects, and the ways past the library to a device.
#include <fcntl.h>

#include <cstring>

#include "data_hooks.hpp"
#include "lifetimes.hpp"
#include "object_hooks.hpp"
#include "real.hpp"
#include "regions.hpp"
#include "requests.hpp"

namespace loom::sanitizer {
namespace {

constinit thread_local bool is_opening = false;

template <typename Object>
Object* made(Object* object, const char* kind, const ibv_pd* pd = nullptr) {
  if (const Lock lock; object) remember(object, kind, {object->context, pd});
  return object;
}

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return made(Device::of(pd->context)->real.context.ops.alloc_mw(pd, type), "memory window", pd);
}

int dealloc_mw(ibv_mw* window) {
  return destroy(window, "ibv_dealloc_mw",
                 [=] { return Device::of(window->context)->real.context.ops.dealloc_mw(window); });
}

template <typename Argument>
ibv_context* open_watched(ibv_context* (*real)(Argument), Argument argument) {
  is_opening = true;
  ibv_context* const context = real(argument);
  is_opening = false;
  if (!context) return context;
  queries();

  const Lock lock;
  verbs_context& whole = *verbs_get_ctx(context);
  const bool is_iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
  Device::attach(context,
                 &process().devices.emplace_back(context, context->device->name, is_iwarp, whole));
  watch_data_path(context->ops);
  watch_queue_making(whole);
  watch_region_making(whole);
  context->ops.alloc_mw = alloc_mw;
  context->ops.dealloc_mw = dealloc_mw;
  return context;
}

void forget(Device& device) {
  for (auto& [handle, cq] : device.cqs) examine_before_the_end(device, cq);
  for (auto& [number, qp] : device.qps) qp.forget_requests();
  while (!device.regions.empty())
    remove_region(device, device.regions.begin()->first, device.regions.begin()->second);
  forget_children(device.context);
  process().devices.remove_if([&](const Device& one) { return &one == &device; });
}

ibv_qp* unwatched(ibv_qp* qp) {
  if (const Lock lock; qp) report_unknown_queue();
  return qp;
}

void notice_open(const char* path) {
  constexpr std::string_view kVerbs = "/dev/infiniband/uverbs";
  if (is_opening || !path || std::strncmp(path, kVerbs.data(), kVerbs.size()) != 0) return;
  const Lock lock;
  report({Kind::kNotWatched,
          "a device was opened past the sanitizer, and is not watched",
          path,
          {{"opened at", Stack::here()}},
          "Link libibverbs dynamically and call ibv_open_device. Do not find it with dlvsym or "
          "RTLD_DEEPBIND."});
}

void at_exit(int, void*) {
  const Lock lock;
  for (Device& device : process().devices) {
    for (auto& [handle, cq] : device.cqs) examine_before_the_end(device, cq);
    for (auto& [number, qp] : device.qps) qp.lives_on();
  }
  if (wants_leaks()) report_leaks();
  report_repeats();
}

// The parent's requests are not the child's, whose memory the adapter does not touch.
void in_child() {
  for (Device& device : process().devices) {
    for (auto& [number, qp] : device.qps) qp.forget_requests();
    for (auto& [srq, queue] : device.srqs) queue.clear();
  }
  disown_all();
}

// What on_exit() is given this early runs after the destructors of all libraries.
[[gnu::constructor]] void begin() {
  setting();
  hold_lock_across_forks(in_child);
  ::on_exit(at_exit, nullptr);
}

}  // namespace

LOOM_HOOK(ibv_context*, ibv_open_device, ibv_device* device) {
  return open_watched(LOOM_VERB(ibv_open_device), device);
}

LOOM_HOOK(ibv_context*, ibv_import_device, int fd) {
  return open_watched(LOOM_VERB(ibv_import_device), fd);
}

LOOM_HOOK(int, ibv_close_device, ibv_context* context) {
  if (const Lock lock; Device* const device = Device::of(context)) forget(*device);
  return LOOM_VERB(ibv_close_device)(context);
}

LOOM_HOOK(ibv_pd*, ibv_alloc_pd, ibv_context* context) {
  return made(LOOM_VERB(ibv_alloc_pd)(context), "protection domain");
}

LOOM_HOOK(int, ibv_dealloc_pd, ibv_pd* pd) {
  return destroy(pd, "ibv_dealloc_pd", [=] { return LOOM_VERB(ibv_dealloc_pd)(pd); });
}

LOOM_HOOK(ibv_ah*, ibv_create_ah, ibv_pd* pd, ibv_ah_attr* attributes) {
  return made(LOOM_VERB(ibv_create_ah)(pd, attributes), "address handle", pd);
}

LOOM_HOOK(int, ibv_destroy_ah, ibv_ah* handle) {
  return destroy(handle, "ibv_destroy_ah", [=] { return LOOM_VERB(ibv_destroy_ah)(handle); });
}

LOOM_HOOK(ibv_comp_channel*, ibv_create_comp_channel, ibv_context* context) {
  return made(LOOM_VERB(ibv_create_comp_channel)(context), "completion channel");
}

LOOM_HOOK(int, ibv_destroy_comp_channel, ibv_comp_channel* channel) {
  return destroy(channel, "ibv_destroy_comp_channel",
                 [=] { return LOOM_VERB(ibv_destroy_comp_channel)(channel); });
}

LOOM_HOOK(int, mlx5dv_init_obj, void* objects, uint64_t types) {
  if (const Lock lock; types) {
    report({Kind::kNotWatched,
            "a program that writes mlx5's queues itself is not watched",
            "it has called mlx5dv_init_obj",
            {{"called at", Stack::here()}},
            "Make it use plain verbs. For UCX, set UCX_TLS=rc_verbs,ud_verbs,self."});
  }
  return LOOM_REAL_IN("libmlx5", mlx5dv_init_obj)(objects, types);
}

LOOM_HOOK(ibv_qp*, mlx5dv_create_qp, ibv_context* context, void* attributes, void* own) {
  return unwatched(LOOM_REAL_IN("libmlx5", mlx5dv_create_qp)(context, attributes, own));
}

LOOM_HOOK(ibv_qp*, efadv_create_qp_ex, ibv_context* context, void* attributes, void* own,
          uint32_t size) {
  return unwatched(LOOM_REAL_IN("libefa", efadv_create_qp_ex)(context, attributes, own, size));
}

// The mode is there only when a file is made. Otherwise it is a register that nobody reads.
LOOM_HOOK(int, open, const char* path, int flags, mode_t mode) {
  notice_open(path);
  return LOOM_NEXT(open)(path, flags, mode);
}

LOOM_HOOK(int, open64, const char* path, int flags, mode_t mode) {
  return hook_open(path, flags, mode);
}

}  // namespace loom::sanitizer
