// SPDX-License-Identifier: GPL-2.0
#include "lifetimes.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>

namespace loom::sanitizer {
namespace {

constexpr int kLooks = 300;
constexpr useconds_t kBetweenLooks = 10'000;

struct Object {
  struct Events {
    uint32_t count;
    const Stack* last_read;
  };

  const char* kind;
  const Stack* made;
  std::array<const void*, 5> parents;
  std::array<Events, 2> events{};  // asynchronous ones, and those of completions
  bool is_inherited = false;
};

auto& objects() {
  static auto& only = *new std::unordered_map<const void*, Object>;
  return only;
}

void report_busy(const void* parent, const Object& object, const char* call) {
  Draft draft{Kind::kBusyDestroy,
              words(call, " failed, as the ", object.kind, " is still in use"),
              "a memory window is bound to it, or it is attached to a multicast group",
              {{"called at", Stack::here()}},
              "Destroy objects in the reverse order of their making, and check the result. This "
              "one is still there."};
  size_t children = 0;
  for (const auto& [child, other] : objects()) {
    if (std::ranges::find(other.parents, parent) == other.parents.end()) continue;
    if (children++ == 0) {
      draft.detail = words("the ", other.kind, " that is shown below uses it");
      draft.places.push_back({"its user made at", other.made});
    }
  }
  if (children > 1) draft.detail += words(", and so do ", children - 1, " more objects");
  report(std::move(draft));
}

void report_leak(const Object& object) {
  if (object.is_inherited) return;
  report({Kind::kLeak,
          words(object.kind, " never destroyed"),
          "",
          {{"made at", object.made}},
          "Destroy it before the device is closed or the program ends."});
}

}  // namespace

void remember(const void* object, const char* kind, std::array<const void*, 5> parents) {
  objects().insert_or_assign(object, Object{kind, Stack::here(), parents});
}

void forget_children(const ibv_context* context) {
  std::erase_if(objects(), [=](const auto& entry) {
    const bool is_child = entry.second.parents[0] == context;
    if (is_child && wants_leaks()) report_leak(entry.second);
    return is_child;
  });
}

void count_event(const void* object, bool is_completion) {
  if (const auto found = objects().find(object); found != objects().end()) {
    Object::Events& events = found->second.events[is_completion];
    events = {events.count + 1, Stack::here()};
  }
}

void report_leaks() {
  for (const auto& [address, object] : objects()) report_leak(object);
}

void disown_all() {
  for (auto& [address, object] : objects()) object.is_inherited = true;
}

// The folder has two links, and one for each thread.
bool has_one_thread() {
  struct stat tasks;
  return ::stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

bool comes_true(const std::function<bool()>& is_done) {
  for (int look = 0;; ++look) {
    if (const Lock lock; is_done()) return true;
    if (look == kLooks || has_one_thread()) return false;
    const Uncancelled uncancelled;
    ::usleep(kBetweenLooks);
  }
}

void await_acknowledgements(const void* object, bool is_completion, uint32_t& count) {
  Object seen{};
  const Object::Events& events = seen.events[is_completion];
  const auto missing = [&] {
    return static_cast<int32_t>(events.count - std::atomic_ref(count).load());
  };
  if (comes_true([&] {
        const auto found = objects().find(object);
        if (found != objects().end()) seen = found->second;
        return found == objects().end() || missing() <= 0;
      })) {
    return;
  }
  const Lock lock;
  report({Kind::kUnacknowledged,
          words("destroying the ", seen.kind, " will hang on events that were not acknowledged"),
          words(missing(), " of its ", events.count,
                is_completion ? " completion" : " asynchronous", " events"),
          {{"destroyed at", Stack::here()}, {"last read at", events.last_read}},
          is_completion
              ? "Call ibv_ack_cq_events for each event that ibv_get_cq_event gives."
              : "Call ibv_ack_async_event for each event that ibv_get_async_event gives."});
  if (has_one_thread()) count = events.count;
}

// It is forgotten first: once it has gone, another thread's new object may have its address.
int destroy(const void* object, const char* call, const std::function<int()>& destroy) {
  std::remove_reference_t<decltype(objects())>::node_type node;
  {
    const Lock lock;
    node = objects().extract(object);
  }
  const int result = destroy();
  const bool is_busy = result == EBUSY || (result == -1 && errno == EBUSY);
  if (const Lock lock; result && node) {
    if (is_busy) report_busy(object, node.mapped(), call);
    objects().insert(std::move(node));
  }
  return result;
}

}  // namespace loom::sanitizer
