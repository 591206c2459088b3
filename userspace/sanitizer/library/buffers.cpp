// SPDX-License-Identifier: GPL-2.0
#include "buffers.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "regions.hpp"

namespace loom::sanitizer {
namespace {

constexpr uintptr_t kPage = 4096;

std::span<const uint8_t> bytes_of(const Use& use) {
  return {reinterpret_cast<const uint8_t*>(use.start), use.length};
}

bool is_mapped(const Use& use) {
  if (use.region->backing == Region::kHost) return true;
  const Uncancelled uncancelled;
  return ::msync(reinterpret_cast<void*>(use.start & -kPage), use.start % kPage + use.length,
                 MS_ASYNC) == 0;
}

void release_sends(Qp& qp) {
  for (Request& request : qp.sends.pending) {
    if (!request.is_filled()) request.release();
  }
}

// A peer can also answer with a WRITE, for which the program watches its memory. The only sign of
// that is a PSN that the polled receives do not explain. A message that waits to be polled looks
// the same, and so a SEND is not excused by it while a receive is posted.
[[gnu::cold, gnu::noinline]] bool was_answered_unseen(Qp& qp, const Request& request) {
  const bool may_receive = qp.shared || !qp.own_receives.pending.empty();
  if (qp.qp->qp_type == IBV_QPT_UD || request.is_filled() ||
      (request.operation != Operation::kWrite && may_receive && !qp.sends.device->is_iwarp)) {
    return false;
  }
  const uint32_t psn = qp.query().rq_psn;
  if (((psn - std::exchange(qp.explained_psn, psn)) & 0xffffff) == 0) return false;
  release_sends(qp);
  return true;
}

[[gnu::cold, gnu::noinline]] bool is_being_filled(const Use& source) {
  bool found = false;
  for (Device& device : process().devices) {
    device.each_queue([&](Queue& queue) {
      for (Request& request : queue.pending) {
        for (const Use& use : request.uses()) {
          found |= request.is_filled() && use.overlaps(source.start, source.length);
        }
      }
    });
  }
  return found;
}

// Without a QP that works, nothing takes from an SRQ.
bool is_dead(const Queue& queue) {
  if (queue.qp) return queue.qp->is_dead();
  return std::ranges::all_of(queue.device->qps, [&](const auto& entry) {
    return entry.second.shared != &queue || entry.second.is_dead();
  });
}

Draft loss_of(const Queue& queue, const Request& request, const char* how) {
  const std::string_view participle(how, std::strlen(how) - std::strlen(" at"));
  return {Kind::kBufferFreed,
          words("buffer ", participle, " while a request still needs it"),
          queue.describe(request),
          {{"posted at", request.posted}, {how, Stack::here()}},
          request.operation == Operation::kReceive
              ? "A message can arrive in it at any time. Destroy the QP first, or move it to "
                "IBV_QPS_ERR."
              : "The adapter uses it until the request, or a later one of its queue, has "
                "completed. Poll that completion first."};
}

// Of each queue, `found` is given the first request that still needs what is lost.
void lose(Device& device, auto is_lost, auto found) {
  device.each_queue([&](Queue& queue) {
    bool is_first = true;
    for (Request& request : queue.pending) {
      if (std::ranges::none_of(request.uses(), is_lost)) continue;
      if (std::exchange(is_first, false) && !is_dead(queue) &&
          !(queue.qp && was_answered_unseen(*queue.qp, request))) {
        found(queue, request);
      }
      request.release();
    }
  });
}

[[gnu::cold, gnu::noinline]] void check_sink(const Queue& queue, const Request& request,
                                             const Region& region) {
  if (region.backing == Region::kUnknown || region.access & IBV_ACCESS_REMOTE_WRITE) return;
  report({Kind::kNotPortable,
          "READ into a region without IBV_ACCESS_REMOTE_WRITE",
          queue.describe(request),
          {{"posted at", request.posted}, {"registered at", region.made}},
          "iWARP adapters place the answer as they place a WRITE, and refuse this. Add that right "
          "to the region."});
}

}  // namespace

void use_entries(Queue& queue, Request& request, std::span<const ibv_sge> entries) {
  if (request.slots.size() < entries.size()) request.slots.resize(entries.size());
  for (const ibv_sge& entry : entries) {
    Region* const region = entry.length ? admit(queue, request, entry) : nullptr;
    if (!region) continue;
    if (request.operation == Operation::kRead && queue.device->is_iwarp)
      check_sink(queue, request, *region);

    Use& use = request.slots[request.use_count++];
    ++region->uses;
    use.region = region;
    use.start = region->start + (entry.addr - region->iova);
    use.length = entry.length;
    use.has_snapshot = false;
    if (region->backing > Region::kDoubtful) continue;
    if (!is_mapped(use)) {
      report({Kind::kBufferFreed,
              "buffer unmapped before its request was posted",
              queue.describe(request),
              {{"posted at", request.posted}, {"registered at", region->made}},
              "The region still holds the old pages. Deregister it when its memory is freed."});
    } else if (!request.is_filled() && queue.pending.size() <= queue.depth) {
      use.snapshot.take(bytes_of(use));
      use.has_snapshot = true;
    }
  }
}

void check_unchanged(Qp& qp, Request& request, bool has_succeeded) {
  size_t offset = 0;
  for (const Use& use : request.uses()) {
    const auto byte =
        use.has_snapshot && is_mapped(use) ? use.snapshot.difference(bytes_of(use)) : std::nullopt;
    if (!byte) {
      offset += use.length;
      continue;
    }
    if (is_being_filled(use) || was_answered_unseen(qp, request) ||
        (!has_succeeded && qp.is_dead()))
      return;
    report({Kind::kBufferChanged,
            "send buffer changed before its completion",
            words(qp.sends.describe(request), "; byte ", offset + *byte,
                  *byte == Snapshot::kExact ? " or a later one" : "", " differs"),
            {{"posted at", request.posted}},
            "An adapter reads the buffer after ibv_post_send returns. Wait for the completion, or "
            "send it inline."});
    return;
  }
}

void take_as_answer() {
  for (Qp* qp : process().waiting) {
    auto request = qp->sends.pending.rbegin();
    for (; qp->unanswered && request != qp->sends.pending.rend(); --qp->unanswered, ++request) {
      if (request->is_filled()) continue;
      check_unchanged(*qp, *request, false);
      request->release();
    }
    qp->unanswered = 0;
    qp->is_waiting = false;
  }
  process().waiting.clear();
}

void lose_memory(uintptr_t start, size_t size, const char* how) {
  if (!doubt_regions(start, size)) return;
  for (Device& device : process().devices) {
    lose(
        device, [=](const Use& use) { return use.overlaps(start, size); },
        [=](const Queue& queue, const Request& request) { report(loss_of(queue, request, how)); });
  }
}

// Without its key a receive can harm no memory. On a working UD QP it fails no peer either, so
// that is a sound way to begin the QP's end, and a fault only if the QP lives on.
void lose_region(Device& device, const Region& region) {
  if (!region.uses) return;
  lose(
      device, [&](const Use& use) { return use.region == &region; },
      [](const Queue& queue, const Request& request) {
        Draft loss = loss_of(queue, request, "deregistered at");
        if (request.operation == Operation::kReceive && queue.qp &&
            queue.qp->qp->qp_type == IBV_QPT_UD && queue.qp->qp->state == IBV_QPS_RTS) {
          queue.qp->unless_it_ends = std::make_unique<Draft>(std::move(loss));
        } else {
          report(std::move(loss));
        }
      });
}

}  // namespace loom::sanitizer
