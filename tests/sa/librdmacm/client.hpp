// SPDX-License-Identifier: GPL-2.0
// Both ends of a service, on unmodified librdmacm.
#pragma once

#include <infiniband/ib.h>

#include "loom/pair.hpp"
#include "sa/fixtures.hpp"

namespace loom::test {

// For SetUp(). The in-tree ucma has had the commands that these tests need since Linux 6.18.
void skip_on_old_ucma();

struct FreeAddrInfo {
  void operator()(rdma_addrinfo* list) const { rdma_freeaddrinfo(list); }
};
using AddrInfo = std::unique_ptr<rdma_addrinfo, FreeAddrInfo>;

// As much of a record as librdmacm passes on: its ID, GID and P_Key.
Records destinations(const AddrInfo& list);
Records destinations(const Records& records);

// A service ID of 0 lets bind choose one.
verbs::Address ib_address(const sa::Gid& gid, uint64_t service_id = 0);

struct Listener {
  Listener(const verbs::Address& address, rdma_port_space space);

  verbs::CmChannel channel;
  verbs::CmId id;
};

struct Resolver {
  explicit Resolver(rdma_port_space space) : id(channel, space) {}
  Resolver(const verbs::Address& local, rdma_port_space space);

  // Both go through rdma_resolve_addrinfo(RAI_SA). A failure throws the event's status.
  AddrInfo resolve(const std::string& service) const;
  [[nodiscard]] Errno outcome(const std::string& service) const {
    return errno_of([&] { return resolve(service); });
  }

  // Picks a destination. Without this, connect() goes to the first record.
  void choose(const rdma_addrinfo& entry) const;
  // Connects, expects to reach `listener`, and sends it data. This uses up the id.
  void connect(const Listener& listener);

  verbs::CmChannel channel;
  verbs::CmId id;
};

}  // namespace loom::test
