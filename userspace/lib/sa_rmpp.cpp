// SPDX-License-Identifier: GPL-2.0
#include "loom/sa_rmpp.hpp"

#include <algorithm>
#include <stdexcept>

namespace loom::sa {
namespace {

enum Type : uint8_t { kData = 1, kAck, kStop, kAbort };
enum Status : uint8_t { kNoResources = 1, kBadLength = 119 };
constexpr uint8_t kLastFlag = 4;
constexpr uint8_t kNoResponseTime = 0x1fU << 3U;

// RMPP counts the SA header of each segment as payload.
constexpr size_t kSaHeader = offsetof(umad_sa_packet, data) - offsetof(umad_sa_packet, sm_key);
constexpr size_t kSegmentPayload = kSaHeader + UMAD_LEN_SA_DATA;
constexpr size_t kMaxPayload = size_t{64} << 20U;
// An eighth of the receives that the kernel posts for a port.
constexpr uint32_t kWindow = 64;

}  // namespace

bool is_segment(const Mad& mad) {
  return (mad.header.rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE) != 0;
}

void Reassembly::tell_sender(const Mad& segment, uint8_t type, uint8_t status) {
  Mad control{.peer = sender_};
  control.header.mad_hdr = segment.header.mad_hdr;
  control.header.mad_hdr.method ^= UMAD_METHOD_RESP_MASK;
  umad_rmpp_hdr& header = control.header.rmpp_hdr;
  header.rmpp_version = UMAD_RMPP_VERSION;
  header.rmpp_type = type;
  header.rmpp_rtime_flags = kNoResponseTime | UMAD_RMPP_FLAG_ACTIVE;
  header.rmpp_status = status;
  if (type == kAck) {
    window_end_ = received_ + kWindow;
    header.seg_num = htobe32(received_);
    header.paylen_newwin = htobe32(window_end_);
  }
  agent_.send(control);
}

bool Reassembly::take(const Mad& segment) {
  const umad_rmpp_hdr& header = segment.header.rmpp_hdr;
  if (header.rmpp_type == kStop || header.rmpp_type == kAbort) {
    throw std::runtime_error("the SA stopped in the middle of its reply");
  }
  const uint32_t number = be32toh(header.seg_num);
  // After a gap the sender goes back to the last acknowledgment, so nothing need be kept.
  if (header.rmpp_type != kData || number == 0 || number > received_ + 1) return false;
  if (number <= received_) {
    tell_sender(segment, kAck);
    return false;
  }

  // The first segment may give the length of all, and the last must give its own.
  const size_t length = be32toh(header.paylen_newwin);
  const bool last = (header.rmpp_rtime_flags & kLastFlag) != 0;
  const size_t payload = last ? length : kSegmentPayload;
  if (payload < kSaHeader || payload > kSaHeader + segment.data.size()) {
    tell_sender(segment, kAbort, kBadLength);
    throw std::runtime_error("the SA's reply is malformed");
  }
  if (std::max(number == 1 ? length : 0, received_ * kSegmentPayload + payload) > kMaxPayload) {
    tell_sender(segment, kStop, kNoResources);
    throw std::runtime_error("the SA's reply is over 64 MiB; ask for fewer records");
  }

  if (number == 1) reply_.header = segment.header;
  const auto data = std::span(segment.data).first(payload - kSaHeader);
  reply_.data.insert(reply_.data.end(), data.begin(), data.end());
  received_ = number;
  whole_ = last;
  if (last || number == window_end_) tell_sender(segment, kAck);
  return true;
}

}  // namespace loom::sa
