// SPDX-License-Identifier: GPL-2.0
// Sending and receiving MADs of the SA class through libibumad, on InfiniBand and RoCE.
#pragma once

#include <infiniband/umad_sa.h>

#include <chrono>
#include <optional>

#include "loom/fd.hpp"
#include "loom/service_record.hpp"

namespace loom::sa {

using std::chrono::milliseconds;

struct Port {
  std::string device;
  uint8_t number = 1;
  bool roce = false;

  [[nodiscard]] std::string label() const { return device + " port " + std::to_string(number); }
};

// The active ports that carry MADs: InfiniBand first, then RoCE, each in order of name.
std::vector<Port> active_ports();

// The MAD status that carries one of the UMAD_SA_STATUS_* codes.
constexpr uint16_t sa_status(uint8_t code) { return static_cast<uint16_t>(code << 8U); }

struct Mad {
  ib_mad_addr_t peer{};
  umad_sa_packet header{};  // its `data` member is not used
  Bytes data{};
  bool timed_out = false;  // not a MAD: the notice that a request had no answer

  [[nodiscard]] uint16_t status() const { return be16toh(header.mad_hdr.status); }
  [[nodiscard]] uint64_t mask() const { return be64toh(header.comp_mask); }
  // The record at the start of `data`.
  [[nodiscard]] Record record() const;
  // The start of an answer to this request: no RMPP and no data.
  [[nodiscard]] Mad response(uint16_t status = 0) const;
};

class Agent {
 public:
  enum class Role {
    kClient,         // without the kernel's RMPP: each segment and acknowledgment is a Mad
    kServer,         // with it
    kSegmentServer,  // without it
  };

  Agent(const Port& port, Role role);

  // More than one segment of data needs the RMPP "active" flag. A timeout awaits a response.
  void send(const Mad& mad, milliseconds timeout = {}, int retries = 0) const;
  [[nodiscard]] std::optional<Mad> receive(milliseconds timeout) const;

 private:
  Fd fd_;
  uint32_t id_ = 0;
};

}  // namespace loom::sa
