// SPDX-License-Identifier: GPL-2.0
// An SA that sends exactly the MADs that a test tells it to.
#pragma once

#include <set>

#include "fixtures.hpp"

namespace loom::test {

enum RmppType : uint8_t { kData = 1, kAck, kStop, kAbort };
enum RmppFlag : uint8_t { kActive = 1, kFirst = 2, kLast = 4 };

inline constexpr size_t kSegmentData = 200;
// RMPP counts the SA header of each segment as payload.
inline constexpr size_t kSaHeader = 20;

using Segments = std::vector<sa::Mad>;

inline umad_rmpp_hdr& rmpp(sa::Mad& mad) { return mad.header.rmpp_hdr; }
inline void set_payload_length(sa::Mad& mad, size_t length) {
  rmpp(mad).paylen_newwin = htobe32(static_cast<uint32_t>(length));
}

// The reply to `request` that carries `table`.
Segments segments_of(const sa::Mad& request, const sa::Bytes& table, size_t stride);
Segments segments_of(const sa::Mad& request, const Records& records,
                     size_t stride = sa::kRecordSize);

// What a receiver says about a transfer.
struct Control {
  uint8_t type = 0;
  uint8_t status = 0;
  uint32_t segment = 0;
  uint32_t window_end = 0;
};

class ScriptedSa {
 public:
  // Skips repeats of earlier requests.
  sa::Mad next_request();
  sa::Mad next_request_or_repeat();
  // About the transfer that `mad` belongs to.
  Control next_control(const sa::Mad& mad);
  // Skips acknowledgments.
  Control next_refusal(const sa::Mad& mad);

  void send(const sa::Mad& mad) { agent_.send(mad); }
  // Sends the segments with these numbers, which start at 1.
  void send(const Segments& segments, const std::vector<size_t>& numbers);
  // Sends the first segment, and waits for the window to open.
  void open(const Segments& segments);
  // Sends all, within the receiver's window. Returns its last word.
  Control stream(const Segments& segments, std::chrono::milliseconds pace = {});
  void answer(const Records& records) { stream(segments_of(next_request(), records)); }

 private:
  sa::Mad receive();

  sa::Agent agent_{SaLink::port(), sa::Agent::Role::kSegmentServer};
  std::set<uint64_t> seen_;
};

}  // namespace loom::test
