// SPDX-License-Identifier: GPL-2.0
#include "workload.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace loom::bench {
namespace {

constexpr size_t kMemory = kListLength * kLargest;
constexpr size_t kPage = 4096;

struct Size {
  const char* name;
  size_t bytes;
  size_t operations;
};

constexpr std::array kSizes{Size{"64", 64, 1024}, Size{"4k", 4096, 512}, Size{"64k", 65536, 192},
                            Size{"1m", kLargest, kInFlight}};

// Mostly small messages and mostly large bytes, as storage and RPC traffic has.
std::vector<size_t> mixed_sizes() {
  std::vector<size_t> sizes(kInFlight, 64);
  for (size_t n = 4; n < kInFlight; n += 8) sizes[n] = 4096;
  sizes[0] = kLargest / 4;
  sizes[kInFlight / 2] = 65536;
  return sizes;
}

uint8_t* allocate() {
  void* memory = std::aligned_alloc(kPage, kMemory);
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<uint8_t*>(memory);
}

}  // namespace

size_t Workload::slots() const {
  return shape == Shape::kConnect ? 1 : std::min(kInFlight, kMemory / std::ranges::max(sizes));
}

std::vector<Workload> all_workloads() {
  std::vector<Workload> all;
  const auto add_streams = [&](const std::string& name, Verb verb, size_t batch) {
    for (const Size& size : kSizes) {
      all.push_back({name + size.name, Shape::kStream, verb, {size.bytes}, batch, size.operations});
    }
  };
  add_streams("write-", Verb::kWrite, 1);
  add_streams("read-", Verb::kRead, 1);
  add_streams("send-", Verb::kSend, 1);
  add_streams("write-list-", Verb::kWrite, kListLength);
  add_streams("read-list-", Verb::kRead, kListLength);
  all.push_back({"send-mixed", Shape::kStream, Verb::kSend, mixed_sizes(), 1, 1024});
  all.push_back({"send-64-after-1m", Shape::kStream, Verb::kSend, {64}, 1, 1024, 32});
  all.push_back({"send-trip", Shape::kRoundTrip, Verb::kSend, {64}, 1, 256});
  all.push_back({"read-trip", Shape::kRoundTrip, Verb::kRead, {64}, 1, 256});
  all.push_back({"connect", Shape::kConnect, Verb::kSend, {0}, 1, 64});
  return all;
}

Payload::Payload() : source_(allocate(), std::free), sink_(allocate(), std::free) {
  fill_pattern({source_.get(), kMemory}, 1);
}

void Payload::shape_for(const Workload& workload) {
  slots_ = workload.slots();
  starts_ = {0};
  for (size_t n = 0; n < slots_; ++n) starts_.push_back(starts_.back() + workload.size(n));
}

void Payload::begin(bool reuse) {
  std::memset(sink_.get(), 0, sink().size());
  reusing_ = reuse;
}

void Payload::flip_ends(size_t n) const {
  source(n)[0] ^= 0xff;
  source(n)[size(n) - 1] ^= 0xff;
}

void Payload::release(size_t first, size_t count) {
  if (!reusing_) return;
  for (size_t n = first; n < first + count; ++n) {
    flip_ends(n);
    spoiled_.push_back(n);
  }
}

void Payload::verify() {
  for (const size_t n : spoiled_) flip_ends(n);
  spoiled_.clear();
  for (size_t n = 0; n < slots_; ++n) {
    if (std::memcmp(source(n), sink(n), size(n)) != 0) {
      throw std::runtime_error("wrong data in buffer " + std::to_string(n) +
                               (reusing_ ? ", whose source was reused on completion" : ""));
    }
  }
}

}  // namespace loom::bench
