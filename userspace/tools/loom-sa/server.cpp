// SPDX-License-Identifier: GPL-2.0
#include "server.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "loom/fd.hpp"
#include "loom/sa_client.hpp"

namespace loom::sa {
namespace {

// How often the kernel repeats the segments of a table that are not acknowledged.
constexpr int kSegmentRetries = 2;

bool is_lookup(uint8_t method) {
  return method == UMAD_METHOD_GET || method == UMAD_SA_METHOD_GET_TABLE;
}

// These expect no response.
bool is_one_way(uint8_t method) {
  return method == UMAD_METHOD_SEND || method == UMAD_METHOD_TRAP ||
         method == UMAD_METHOD_TRAP_REPRESS || (method & UMAD_METHOD_RESP_MASK) != 0;
}

}  // namespace

void leave_faults(const std::string& file, const Faults& faults) {
  const std::string partial = file + ".part";
  if (!(std::ofstream(partial) << faults.delay.count() << ' ' << faults.drop << ' '
                               << faults.refusal << ' ' << faults.count << std::endl)) {
    throw_errno("cannot write " + printable(partial));
  }
  std::filesystem::rename(partial, file);
}

void Server::take_faults() {
  // Moved aside first, so that faults that are left meanwhile are not removed unread.
  const std::string taken = fault_file_ + ".taken";
  if (fault_file_.empty() || std::rename(fault_file_.c_str(), taken.c_str()) != 0) return;
  Faults faults;
  uint32_t delay = 0;
  if (std::ifstream(taken) >> delay >> faults.drop >> faults.refusal >> faults.count) {
    faults.delay = milliseconds(delay);
    faults_ = faults;
  }
  std::remove(taken.c_str());
}

std::vector<Record> Server::apply(uint8_t method, Record record, uint64_t mask) {
  if (is_lookup(method)) {
    std::vector<Record> found = store_.find(record, mask);
    if (method == UMAD_METHOD_GET && found.size() != 1) {
      throw Refusal(
          sa_status(found.empty() ? UMAD_SA_STATUS_NO_RECORDS : UMAD_SA_STATUS_TOO_MANY_RECORDS));
    }
    return found;
  }
  if (method != UMAD_METHOD_SET && method != UMAD_SA_METHOD_DELETE) {
    throw Refusal(UMAD_STATUS_METHOD_NOT_SUPPORTED);
  }

  if ((mask & kById) == 0 || (mask & kByGid) == 0) {
    throw Refusal(sa_status(UMAD_SA_STATUS_INSUF_COMPS));
  }
  const Record defaults;
  if ((mask & kByPkey) == 0) record.pkey = defaults.pkey;
  if ((mask & kByLease) == 0) record.lease = defaults.lease;
  if ((mask & kByKey) == 0) record.key = defaults.key;
  return {method == UMAD_METHOD_SET ? store_.set(record) : store_.remove(record)};
}

Mad Server::execute(const Mad& request) {
  const umad_hdr& header = request.header.mad_hdr;
  if (be16toh(header.attr_id) != UMAD_SA_ATTR_SERVICE_REC) {
    return request.response(UMAD_STATUS_ATTR_NOT_SUPPORTED);
  }
  if (request.data.size() < kRecordSize) {
    return request.response(sa_status(UMAD_SA_STATUS_REQ_INVALID));
  }

  store_.advance(Clock::now());
  Mad response = request.response();
  try {
    response.data = pack(apply(header.method, request.record(), request.mask()));
  } catch (const Refusal& refusal) {
    return request.response(refusal.status());
  }
  response.header.attr_offset = htobe16(kRecordSize / 8);
  if (header.method == UMAD_SA_METHOD_GET_TABLE) {
    response.header.rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
  }
  return response;
}

void Server::answer(const Mad& request, uint16_t refusal) {
  try {
    agent_.send(refusal != 0 ? request.response(refusal) : execute(request), {}, kSegmentRetries);
  } catch (const std::system_error&) {
    // The client has gone, or it asked twice and the first answer is still on its way. Neither
    // may stop the service of others. The loss of the device shows in the next receive().
    return;
  }
}

void Server::take(const Mad& request) {
  const uint8_t method = request.header.mad_hdr.method;
  if (request.timed_out || is_one_way(method)) return;
  if (is_lookup(method)) take_faults();
  if (!is_lookup(method) || faults_.count == 0) {
    answer(request, 0);
    return;
  }

  --faults_.count;
  if (faults_.drop || delayed_.size() == kMaxDelayed) return;
  delayed_.push_back({Clock::now() + faults_.delay, request, faults_.refusal});
}

void Server::run() {
  for (;;) {
    while (!delayed_.empty() && delayed_.front().due <= Clock::now()) {
      answer(delayed_.front().request, delayed_.front().refusal);
      delayed_.pop_front();
    }
    milliseconds patience(-1);
    if (!delayed_.empty()) {
      patience = std::max(std::chrono::ceil<milliseconds>(delayed_.front().due - Clock::now()), {});
    }
    if (const std::optional<Mad> request = agent_.receive(patience)) take(*request);
  }
}

}  // namespace loom::sa
