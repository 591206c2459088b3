// SPDX-License-Identifier: GPL-2.0
// Ways past a provider, to the queues that it shares with its driver.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include <loom/verbs.hpp>

namespace loom::test {

// A queue that this process shares with the kernel, and the offset at which it was mapped.
struct Mapping {
  std::span<uint8_t> bytes;
  off_t offset;
};

inline std::vector<Mapping> mapped_queues() {
  std::vector<Mapping> queues;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/dev/infiniband/uverbs") == std::string::npos) continue;
    uintptr_t start = 0;
    uintptr_t end = 0;
    off_t offset = 0;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights >> offset;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    queues.push_back({{reinterpret_cast<uint8_t*>(start), end - start}, offset});
  }
  return queues;
}

// What a provider does to say that there is work in the send queue. It passes no `requests`.
inline void ring_doorbell(const verbs::Qp& qp, std::span<const ib_uverbs_send_wr> requests = {}) {
  ib_uverbs_post_send_resp response{};
  ib_uverbs_post_send body{};
  body.response = reinterpret_cast<uintptr_t>(&response);
  body.qp_handle = qp->handle;
  body.wr_count = requests.size();
  body.wqe_size = sizeof(ib_uverbs_send_wr);
  constexpr size_t kFixed = sizeof(ib_uverbs_cmd_hdr) + sizeof(body);
  std::vector<std::byte> command(kFixed + requests.size_bytes());
  const ib_uverbs_cmd_hdr header{IB_USER_VERBS_CMD_POST_SEND,
                                 static_cast<uint16_t>(command.size() / 4), sizeof(response) / 4};
  std::memcpy(command.data(), &header, sizeof(header));
  std::memcpy(&command.at(sizeof(header)), &body, sizeof(body));
  std::ranges::copy(std::as_bytes(requests), command.begin() + kFixed);
  check(write(qp->context->cmd_fd, command.data(), command.size()), "ringing the doorbell");
}

}  // namespace loom::test
