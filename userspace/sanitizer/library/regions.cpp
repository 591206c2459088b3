// SPDX-License-Identifier: GPL-2.0
#include "regions.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace loom::sanitizer {
namespace {

constexpr size_t kMaxGraves = 256;

// The regions of host memory, on all devices.
struct Index {
  std::multimap<uintptr_t, Region*> by_start;
  std::multiset<uint64_t> lengths;
};

constinit std::atomic<bool> is_index_filled;

Index& index() {
  static Index& only = *new Index;
  return only;
}

void complain(const Queue& queue, const Request& request, const char* title,
              const std::string& detail, std::optional<Draft::Place> other, const char* advice) {
  Draft draft{Kind::kBadEntry,
              title,
              words(queue.describe(request), "; ", detail),
              {{"posted at", request.posted}},
              advice};
  if (other) draft.places.push_back(*other);
  report(std::move(draft));
}

[[gnu::cold, gnu::noinline]] void report_unknown_key(const Queue& queue, const Request& request,
                                                     uint32_t key) {
  const auto& graves = queue.device->graves;
  if (const auto grave = std::ranges::find(graves, key, &Device::Grave::key);
      grave != graves.end()) {
    complain(queue, request, "scatter entry with the key of a deregistered region",
             words("lkey ", Hex{key}), {{"deregistered at", grave->deregistered}},
             "Keep a region registered for as long as requests name it.");
    return;
  }
  for (Device& other : process().devices) {
    if (const Region* region = Device::find(other.regions, key)) {
      complain(queue, request, "scatter entry with a key of another device context",
               words("lkey ", Hex{key}, " belongs to a context of ", other.name),
               {{"registered at", region->made}},
               "Register the memory in the QP's own protection domain.");
      return;
    }
  }
  complain(queue, request, "scatter entry with an unknown key",
           words("no region has lkey ", Hex{key}), {},
           "Give the lkey of the ibv_mr that holds the buffer.");
}

bool holds(const Region& region, const ibv_sge& entry) {
  return entry.addr >= region.iova && entry.length <= region.length &&
         entry.addr - region.iova <= region.length - entry.length;
}

bool allows(const Region& region, const Request& request) {
  return !request.is_filled() || region.access & IBV_ACCESS_LOCAL_WRITE;
}

[[gnu::cold, gnu::noinline]] void report_misfit(const Queue& queue, const Request& request,
                                                const ibv_sge& entry, const Region& region) {
  const Draft::Place registered{"registered at", region.made};
  if (region.domain != queue.domain) {
    complain(queue, request, "scatter entry with a key of another protection domain",
             words("lkey ", Hex{entry.lkey}), registered,
             "Register the memory in the protection domain of the queue.");
  } else if (!holds(region, entry)) {
    complain(queue, request, "scatter entry outside its region",
             words("it has ", entry.length, " bytes at ", Hex{entry.addr}, ", and the region ",
                   region.length, " at ", Hex{region.iova}),
             registered, "Register all of the buffer, or mend the entry's address or length.");
  } else {
    complain(queue, request, "scatter entry in a region that the adapter may not write",
             words("lkey ", Hex{entry.lkey}), registered,
             "Register it with IBV_ACCESS_LOCAL_WRITE.");
  }
}

}  // namespace

bool has_regions() { return is_index_filled.load(std::memory_order_relaxed); }

void add_region(Device& device, uint32_t key, const Region& region) {
  Region& added = device.regions.emplace(key, region)->second;
  if (added.backing > Region::kDoubtful) return;
  index().by_start.emplace(added.start, &added);
  index().lengths.insert(added.length);
  is_index_filled = true;
}

Region* find_region(Device& device, const ibv_mr* mr) {
  for (auto [at, end] = device.regions.equal_range(mr->lkey); at != end; ++at) {
    if (at->second.mr == mr) return &at->second;
  }
  return nullptr;
}

void remove_region(Device& device, uint32_t key, const Region& region) {
  if (region.backing <= Region::kDoubtful) {
    auto at = index().by_start.lower_bound(region.start);
    while (at->second != &region) ++at;
    index().by_start.erase(at);
    index().lengths.erase(index().lengths.find(region.length));
    is_index_filled = !index().lengths.empty();
  }
  auto at = device.regions.equal_range(key).first;
  while (&at->second != &region) ++at;
  device.regions.erase(at);
  device.graves.push_front({key, Stack::here()});
  if (device.graves.size() > kMaxGraves) device.graves.pop_back();
}

bool doubt_regions(uintptr_t start, size_t size) {
  const auto& [by_start, lengths] = index();
  if (lengths.empty()) return false;
  bool is_used = false;
  auto at = by_start.lower_bound(start - std::min<uint64_t>(start, *lengths.rbegin()));
  for (; at != by_start.end() && at->first < start + size; ++at) {
    Region& region = *at->second;
    if (region.start < start && region.length <= start - region.start) continue;
    region.backing = Region::kDoubtful;
    is_used |= region.uses != 0;
  }
  return is_used;
}

Region* admit(const Queue& queue, const Request& request, const ibv_sge& entry) {
  Region* const region = Device::find(queue.device->regions, entry.lkey);
  if (!region) {
    report_unknown_key(queue, request, entry.lkey);
  } else if (region->backing == Region::kUnknown ||
             (region->domain == queue.domain && holds(*region, entry) &&
              allows(*region, request))) {
    return region;
  } else {
    report_misfit(queue, request, entry, *region);
  }
  return nullptr;
}

}  // namespace loom::sanitizer
