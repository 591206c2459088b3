// SPDX-License-Identifier: GPL-2.0
// What the library knows of a program's verbs objects. The Lock guards all of it, but for the
// members that say otherwise.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <unordered_map>

#include "report.hpp"
#include "snapshot.hpp"

namespace loom::sanitizer {

struct Device;
struct Qp;

struct Region {
  enum Backing {
    kHost,      // the processor can read it
    kDoubtful,  // it could, but some of it has been freed, or may never have been mapped
    kForeign,   // a device's memory: only its bounds and its rights are known
    kUnknown,
  };

  const ibv_mr* mr;
  uint32_t domain;  // the handle, which a parent domain shares
  uintptr_t start;
  uint64_t iova, length;
  unsigned access;
  Backing backing;
  const Stack* made;
  size_t uses = 0;
};

// A scatter entry that the adapter may still touch.
struct Use {
  Region* region;
  uintptr_t start;
  uint32_t length;
  bool has_snapshot;
  Snapshot snapshot;

  [[nodiscard]] bool overlaps(uintptr_t from, size_t size) const {
    return region->backing <= Region::kDoubtful && start < from + size && from < start + length;
  }
};

enum class Operation { kSend, kWrite, kWriteWithImmediate, kRead, kAtomic, kReceive, kOther };

struct Request {
  uint64_t id;
  const Stack* posted;
  Operation operation;
  bool completes;  // also when it succeeds
  uint64_t address, length;
  size_t use_count = 0;
  std::vector<Use> slots;  // they keep their memory for the next request

  [[nodiscard]] std::span<Use> uses() { return {slots.data(), use_count}; }
  [[nodiscard]] bool is_filled() const {
    return operation >= Operation::kRead && operation <= Operation::kReceive;
  }
  // The adapter is done with its buffers.
  void release() {
    for (const Use& use : uses()) --use.region->uses;
    use_count = 0;
  }
};

struct Cq {
  ibv_cq* cq;
  const Stack* made;
  ibv_cq_ex real{};  // the provider's functions, if it is extended
  size_t sends = 0;  // completions that are owed
  size_t receives = 0;
  size_t polled = 0;         // since it was last examined
  bool was_crowded = false;  // it has been owed more than it holds, or serves an SRQ
  bool has_overrun = false;
};

// The requests whose completions have not been polled, as hardware counts them.
struct Queue {
  using Requests = std::list<Request>;

  Device* device;
  Qp* qp;  // null in an SRQ
  std::string name;
  uint32_t domain, depth, max_entries;
  size_t* owed;  // its CQ's count, if it has one CQ
  const Stack* made;

  // Held around a post, outside the Lock, so that requests are in the provider's order.
  Mutex posting{};
  Requests pending{}, spare{};
  const Stack* last_post = nullptr;
  size_t completing = 0;  // among those pending

  Request& add(uint64_t id, Operation operation, bool completes, const Stack* posted);
  void remove(Requests::iterator request);
  // The last ones, which the provider has refused.
  void take_back(size_t count);
  void clear() { take_back(pending.size()); }
  // Such as "SEND of 256 bytes at 0x7f3a10, wr_id 41, QP 0x1a2 on loomib0".
  [[nodiscard]] std::string describe(const Request& request) const;
};

// A request as a program gives it.
struct Posting {
  uint64_t id;
  Operation operation;
  unsigned flags;
  std::span<const ibv_sge> entries;
  const Stack* stack;
};

// What ibv_wr_*() have built since ibv_wr_start(). It belongs to whoever holds sends.posting.
struct Batch {
  std::vector<Posting> postings;  // whose entries have only their number
  std::vector<ibv_sge> entries;
  bool lacks_data = false;  // the last one
};

struct Qp {
  Qp(Device& device, ibv_qp* qp, const ibv_qp_cap& granted, bool signals_all);

  // Asks the device, and so takes long.
  [[nodiscard]] ibv_qp_attr query() const;
  // Its requests will never be carried out.
  [[nodiscard]] bool is_dead() const;
  void forget_requests();
  // It is used again, or is still there at the end.
  void lives_on() {
    if (unless_it_ends) report(*std::exchange(unless_it_ends, {}));
  }

  ibv_qp* const qp;
  Cq* const send_cq;  // each is null if there is none
  Cq* const receive_cq;
  Queue* const shared;
  const uint32_t max_inline;
  const bool signals_all;
  Queue sends, own_receives;
  ibv_qp_ex real{};  // the provider's functions, if it is extended
  Batch batch;

  size_t unanswered = 0;                // the last sends, since which nothing has come from a peer
  bool is_waiting = false;              // it is in Process::waiting
  uint32_t mtu = 0, explained_psn = 0;  // what the peer's next PSN is, by the messages received
  bool is_known_to_have_failed = false;
  std::unique_ptr<Draft> unless_it_ends;
};

struct Device {
  struct Grave {
    uint32_t key;
    const Stack* deregistered;
  };

  // Without the Lock. Null for a context that is not watched.
  static Device* of(const ibv_context* context);
  static void attach(ibv_context* context, Device* device);

  template <typename Map>
  static auto* find(Map& map, const typename Map::key_type& key) {
    const auto found = map.find(key);
    return found == map.end() ? nullptr : &found->second;
  }
  template <typename Work>
  void each_queue(Work work) {
    for (auto& [number, qp] : qps) {
      work(qp.sends);
      work(qp.own_receives);
    }
    for (auto& [srq, queue] : srqs) work(queue);
  }

  // These never change.
  ibv_context* const context;
  const std::string name;
  const bool is_iwarp;
  const verbs_context real;  // the provider's functions

  std::unordered_map<uint32_t, Qp> qps{};
  std::unordered_map<const ibv_cq*, Cq> cqs{};
  std::unordered_map<const ibv_srq*, Queue> srqs{};
  std::unordered_multimap<uint32_t, Region> regions{};  // by local key
  std::deque<Grave> graves{};                           // of the last regions
  std::atomic<bool> has_suspect_cq{};                   // read without the Lock
};

struct Process {
  std::list<Device> devices;
  std::vector<Qp*> waiting;  // those that may have unanswered sends
};

Process& process();

}  // namespace loom::sanitizer
