// SPDX-License-Identifier: GPL-2.0
#include "outbox.hpp"

#include <cstring>

#include "stream.hpp"

namespace loom::fabric {
namespace {

constexpr std::chrono::seconds kAskAgain(1);

void discard(const Outbox::Item& item) {
  if (item.leaves_by) subnet_count(item.leaves_by, SUBNET_XMIT_DISCARDS, 1);
}

}  // namespace

void Outbox::add(Item item) {
  if (refuses(item.charge)) {
    discard(item);
    return;
  }
  if (!waits()) progressed_ = Clock::now();
  queue_.push_back(std::move(item));
  ++queued_;
}

void Outbox::add_urgent(trunk_kind kind, View body) {
  urgent_.push_back({kind, 0, {body.begin(), body.end()}});
}

void Outbox::after_queue(Waiter waiter) {
  Charge charge(nullptr, Charge::kOverhead);
  if (refuses(charge)) {
    waiter();
    return;
  }
  if (!waits()) progressed_ = Clock::now();
  marks_.push_back({queued_, {}, std::move(waiter), std::move(charge)});
}

void Outbox::give_up() {
  is_dead_ = true;
  for (const Item& item : std::exchange(queue_, {})) discard(item);
  for (const Mark& mark : std::exchange(marks_, {})) mark.waiter();
}

void Outbox::take_header(const trunk_header& header, Clock::time_point now) {
  done_ = be32_to_cpu(header.sent);
  const uint32_t progress = be32_to_cpu(header.credit) - credited_;
  if (progress > sent_ - credited_) return;
  credited_ += progress;
  if (progress || credited_ == sent_) {
    progressed_ = now;
    is_dead_ = false;
  }
}

void Outbox::end_frame(Bytes& out, uint8_t flags) {
  if (frame_.size() > sizeof(trunk_header)) {
    sent_ += std::max<uint32_t>(frame_.size(), TRUNK_LEAST_COST);
  }
  const trunk_header header{TRUNK_VERSION,          flags,
                            cpu_to_be16(number_++), session_,
                            cpu_to_be32(sent_),     cpu_to_be32(done_)};
  std::memcpy(frame_.data(), &header, sizeof header);
  append_frame(out, TRUNK_ETHERTYPE, frame_);
  frame_.resize(sizeof header);
  reported_ = done_;
}

void Outbox::put(Bytes& out, trunk_kind kind, uint8_t port, View body) {
  if (frame_.size() + sizeof(trunk_record) + body.size() > mtu_) end_frame(out);
  append(frame_, view_of(trunk_record{static_cast<u8>(kind), port, cpu_to_be16(body.size())}));
  append(frame_, body);
}

void Outbox::call_waiters() {
  while (!marks_.empty() && marks_.front().sent &&
         static_cast<int32_t>(credited_ - *marks_.front().sent) >= 0) {
    const Mark mark = std::move(marks_.front());
    marks_.pop_front();
    mark.waiter();
  }
}

Clock::time_point Outbox::write(Bytes& out, Clock::time_point now) {
  if (waits() && now - progressed_ >= kPatience) give_up();
  // A guest that reads nothing is sent no more than its window, and these few words.
  const bool has_room = out.size() < 2 * TRUNK_WINDOW;
  for (; has_room && !urgent_.empty(); urgent_.pop_front()) {
    put(out, urgent_.front().kind, 0, urgent_.front().body);
  }
  for (; has_room && !queue_.empty() && window_is_open(); queue_.pop_front()) {
    put(out, queue_.front().kind, queue_.front().port, queue_.front().body);
  }
  const bool has_records = frame_.size() > sizeof(trunk_header);
  if (has_records) end_frame(out);

  bool asks = (waits() || is_dead_) && now - asked_ >= kAskAgain;
  for (Mark& mark : marks_) {
    if (mark.items > queued_ - queue_.size()) break;
    asks |= !mark.sent;
    mark.sent = mark.sent.value_or(sent_);
  }
  if (asks) asked_ = now;
  if (has_room && (asks || done_ - reported_ >= TRUNK_WINDOW / 4)) {
    end_frame(out, asks ? TRUNK_WANTS_CREDIT : 0);
  }
  const size_t marks = marks_.size();
  call_waiters();
  // A waiter may have left something in any guest's queue.
  if (marks_.size() != marks) return now;
  return waits() || is_dead_ ? asked_ + kAskAgain : Clock::time_point::max();
}

}  // namespace loom::fabric
