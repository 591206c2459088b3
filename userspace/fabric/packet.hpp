// SPDX-License-Identifier: GPL-2.0
// A packet inside the fabric, and the account of the memory that packets take while they wait.
#pragma once

#include <chrono>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "plain.hpp"

namespace loom::fabric {

using Clock = std::chrono::steady_clock;
using Bytes = std::vector<uint8_t>;
using View = std::span<const uint8_t>;

template <typename Plain>
View view_of(const Plain& plain) {
  return {reinterpret_cast<const uint8_t*>(&plain), sizeof plain};
}

// Takes it off the front of `bytes`, if they are enough.
template <typename Plain>
std::optional<Plain> take_plain(View& bytes) {
  if (bytes.size() < sizeof(Plain)) return {};
  Plain plain;
  std::memcpy(&plain, bytes.data(), sizeof plain);
  bytes = bytes.subspan(sizeof plain);
  return plain;
}

// The bytes of one sender's packets for one LID that are in the fabric.
using Account = std::shared_ptr<size_t>;

// Counts against an account for as long as it, or a copy of it, lives.
class Charge {
 public:
  Charge() = default;
  Charge(Account account, size_t bytes) : account_(std::move(account)), bytes_(bytes) { add(); }
  Charge(const Charge& other) : account_(other.account_), bytes_(other.bytes_) { add(); }
  Charge(Charge&& other) noexcept
      : account_(std::move(other.account_)), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge other) noexcept {
    std::swap(account_, other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    total_ -= bytes_;
    if (account_) *account_ -= bytes_;
  }

  // A packet that would have to wait is dropped while this holds.
  [[nodiscard]] bool is_overdrawn() const {
    return total_ > kMaxTotal || (account_ && *account_ > kMaxAccount);
  }

  static constexpr size_t kOverhead = 256;  // what keeping a packet takes besides its bytes
  static constexpr size_t kMaxAccount = 16 << 20;
  static constexpr size_t kMaxTotal = 256 << 20;

 private:
  void add() {
    total_ += bytes_;
    if (account_) *account_ += bytes_;
  }

  static inline size_t total_ = 0;
  Account account_;
  size_t bytes_ = 0;
};

struct Packet {
  loomib_packet head{};
  Bytes bytes;  // from its LRH through its padding
  size_t payload_at = 0;
  Charge charge;
  unsigned hops = 0;
  uint64_t counted_by = 0;  // the last `drop` fault that has counted it
  std::shared_ptr<std::unordered_set<const Node*>> copied_by;  // of a multicast

  [[nodiscard]] View payload() const { return View(bytes).subspan(payload_at, head.length); }
  [[nodiscard]] bool is_mad() const {
    return head.service == LOOMIB_UD && head.qpn == !head.management &&
           head.length == PMA_MAD_BYTES;
  }
};

}  // namespace loom::fabric
