// SPDX-License-Identifier: GPL-2.0
// Registers, deletes and looks up ServiceRecords at any SA, from user space.
#pragma once

#include <stdexcept>

#include "loom/sa_agent.hpp"

namespace loom::sa {

// Holds the address of the SA that the kernel asks on RoCE ports.
inline constexpr const char* kRoceSaParameter = "/sys/module/loom_sa/parameters/roce_sa";

// Tells apart the SAs that ports ask by default. It is empty for a RoCE port with none.
std::string default_sa(const Port& port);

class Refusal : public std::runtime_error {
 public:
  explicit Refusal(uint16_t status);
  [[nodiscard]] uint16_t status() const { return status_; }

 private:
  uint16_t status_;
};

// Calls throw Refusal, or std::system_error with ETIMEDOUT if the SA is silent for `timeout`.
// A long reply may take any time while its segments keep coming.
class Client {
 public:
  // InfiniBand asks the subnet manager. RoCE asks `server`, by default the one that the kernel
  // asks.
  Client(const Port& port, const std::optional<Gid>& server, milliseconds timeout);

  // The port's GID; on RoCE, the address from which it reaches the SA.
  [[nodiscard]] const Gid& local_gid() const { return local_gid_; }

  // These return the record as the SA has, or had, it.
  Record set(const Record& record);
  Record remove(const Record& record);
  Record get(const Record& pattern, uint64_t mask);
  std::vector<Record> get_table(const Record& pattern, uint64_t mask);

  Mad call(uint8_t method, const Record& record, uint64_t mask,
           uint16_t attribute = UMAD_SA_ATTR_SERVICE_REC);

 private:
  Mad await_reply();
  void locate_subnet_manager(const Port& port);
  void locate_roce_server(const Port& port, const Gid& server);

  Agent agent_;
  milliseconds timeout_;
  ib_mad_addr_t server_{};
  std::string server_name_;
  Gid local_gid_{};
  uint32_t tid_ = 0;
};

}  // namespace loom::sa
