// SPDX-License-Identifier: GPL-2.0
// What waits for one guest, and the window through which it leaves.
#pragma once

#include <deque>
#include <functional>

#include "packet.hpp"

namespace loom::fabric {

class Outbox {
 public:
  // A guest that has credited nothing for this long is taken for dead, until it does.
  static constexpr std::chrono::seconds kPatience{10};

  struct Item {
    trunk_kind kind;
    uint8_t port;
    Bytes body;
    Charge charge;
    Port* leaves_by = nullptr;  // who counts it, if it is dropped
  };
  using Waiter = std::function<void()>;

  Outbox(uint32_t session, size_t mtu) : session_(session), mtu_(mtu) {}
  [[nodiscard]] uint32_t session() const { return session_; }

  [[nodiscard]] bool refuses(const Charge& charge) const {
    return is_dead_ || charge.is_overdrawn();
  }
  void add(Item item);
  // It goes ahead of the queue, whatever the window.
  void add_urgent(trunk_kind kind, View body);
  // Calls `waiter` once the guest has dealt with all that is queued now, or is taken for dead.
  void after_queue(Waiter waiter);
  // Drops the queue, and calls all waiters.
  void give_up();

  void take_header(const trunk_header& header, Clock::time_point now);
  // Appends the frames that may go, and returns when to be called again at the latest.
  Clock::time_point write(Bytes& out, Clock::time_point now);

 private:
  struct Mark {
    uint64_t items;                // how many had been queued
    std::optional<uint32_t> sent;  // what had been sent once those had
    Waiter waiter;
    Charge charge;
  };

  [[nodiscard]] bool window_is_open() const { return sent_ - credited_ < TRUNK_WINDOW; }
  [[nodiscard]] bool waits() const { return !queue_.empty() || !marks_.empty(); }
  void put(Bytes& out, trunk_kind kind, uint8_t port, View body);
  void end_frame(Bytes& out, uint8_t flags = 0);
  void call_waiters();

  uint32_t session_;
  size_t mtu_;
  std::deque<Item> urgent_, queue_;
  uint64_t queued_ = 0;
  std::deque<Mark> marks_;
  Bytes frame_ = Bytes(sizeof(trunk_header));
  uint16_t number_ = 0;
  uint32_t sent_ = 0, credited_ = 0;  // ours, and how much of that the guest has dealt with
  uint32_t done_ = 0, reported_ = 0;  // the same of the guest's, and how much of that it knows of
  Clock::time_point progressed_, asked_;
  bool is_dead_ = false;
};

}  // namespace loom::fabric
