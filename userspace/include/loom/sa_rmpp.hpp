// SPDX-License-Identifier: GPL-2.0
// The receiving end of RMPP, which carries an SA's reply in numbered segments.
//
// The kernel has one too, but gives a whole reply no longer than the request's timeout, and 40 s at
// most, however steadily its segments come.
#pragma once

#include "loom/sa_agent.hpp"

namespace loom::sa {

bool is_segment(const Mad& mad);

class Reassembly {
 public:
  // Acknowledgments go through `agent` to `sender`.
  Reassembly(const Agent& agent, const ib_mad_addr_t& sender) : agent_(agent), sender_(sender) {}

  // Returns whether the reply has grown. Throws std::runtime_error if it cannot become whole.
  bool take(const Mad& segment);
  [[nodiscard]] bool is_whole() const { return whole_; }
  // The header of the first segment, with the data of all.
  [[nodiscard]] Mad release() { return std::move(reply_); }

 private:
  void tell_sender(const Mad& segment, uint8_t type, uint8_t status = 0);

  const Agent& agent_;
  ib_mad_addr_t sender_;
  Mad reply_;
  uint32_t received_ = 0;
  uint32_t window_end_ = 1;
  bool whole_ = false;
};

}  // namespace loom::sa
