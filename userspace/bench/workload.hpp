// SPDX-License-Identifier: GPL-2.0
// What the benchmark measures, and what a transport must provide to be measured.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <loom/rdmacm.hpp>

namespace loom::bench {

inline constexpr size_t kInFlight = 64;
inline constexpr size_t kListLength = 16;
inline constexpr size_t kLargest = size_t{1} << 20;

enum class Shape { kStream, kRoundTrip, kConnect };
enum class Verb { kWrite, kRead, kSend };

struct Workload {
  std::string name;
  Shape shape = Shape::kStream;
  Verb verb = Verb::kSend;
  std::vector<size_t> sizes;  // which the operations take in turn
  size_t batch = 1;           // requests posted by one call
  size_t operations = 0;      // in one sample; a multiple of slots()
  size_t prelude = 0;         // untimed messages of kLargest bytes before each sample

  [[nodiscard]] size_t size(size_t n = 0) const { return sizes[n % sizes.size()]; }

  // How many buffers the operations take in turn. Every run is a multiple of this.
  [[nodiscard]] size_t slots() const;
};

std::vector<Workload> all_workloads();

struct Route {
  verbs::Address server;
  std::optional<verbs::Address> client;
};

// The memory that a workload moves: operation n takes slot n of the source to slot n of the sink.
class Payload {
 public:
  Payload();

  // Cuts the memory into the slots of `workload`.
  void shape_for(const Workload& workload);
  [[nodiscard]] std::span<uint8_t> source() const { return {source_.get(), starts_[slots_]}; }
  [[nodiscard]] std::span<uint8_t> sink() const { return {sink_.get(), starts_[slots_]}; }
  [[nodiscard]] uint8_t* source(size_t n) const { return source_.get() + starts_[n % slots_]; }
  [[nodiscard]] uint8_t* sink(size_t n) const { return sink_.get() + starts_[n % slots_]; }
  [[nodiscard]] size_t size(size_t n) const {
    return starts_[n % slots_ + 1] - starts_[n % slots_];
  }
  // What the first `operations` move together.
  [[nodiscard]] size_t bytes(size_t operations) const {
    return operations / slots_ * starts_[slots_] + starts_[operations % slots_];
  }

  // Empties the sink. With `reuse`, the run that follows must take each slot only once.
  void begin(bool reuse);
  [[nodiscard]] bool reusing() const { return reusing_; }
  // The transport says that it has finished with these sources. When reusing, they are spoiled at
  // once, which shows in the sink if the transport was in fact still reading them.
  void release(size_t first, size_t count);
  // Throws unless every slot has arrived.
  void verify();

 private:
  void flip_ends(size_t n) const;

  using Memory = std::unique_ptr<uint8_t, void (*)(void*)>;
  Memory source_;
  Memory sink_;
  size_t slots_ = 1;
  std::vector<size_t> starts_{0, 0};  // of each slot, and then the end of the last
  bool reusing_ = false;
  std::vector<size_t> spoiled_;
};

// One workload on one transport, set up and ready to run any number of times.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  // Moves `messages` of kLargest bytes over the connection that run() uses.
  virtual void play_prelude(size_t /*messages*/) {}
  // The part that is timed. It returns once the last byte is delivered, and never spins.
  virtual void run(size_t operations) = 0;
  // Waits for whatever is left over.
  virtual void settle() {}
};

// Connects and closes, beside any number of connections that stay up.
class Connector : public Runner {
 public:
  virtual void keep_open(size_t pairs) = 0;
};

// These return null for a workload that means nothing on the transport.
std::unique_ptr<Runner> rdma_runner(const Workload& workload, const Route& route, Payload& payload);
std::unique_ptr<Runner> tcp_runner(const Workload& workload, const Route& route, Payload& payload);
std::unique_ptr<Runner> memcpy_runner(const Workload& workload, const Route& route,
                                      Payload& payload);
std::unique_ptr<Connector> rdma_connector(const Route& route);

}  // namespace loom::bench
