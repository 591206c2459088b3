// SPDX-License-Identifier: GPL-2.0
// Network devices and RDMA links that go with their test, unless it has deleted them.
#pragma once

#include <unistd.h>

#include "support/support.hpp"

namespace loom::test {

inline bool link_exists(const std::string& name) {
  return access(("/sys/class/infiniband/" + name).c_str(), F_OK) == 0;
}

// It starts down, and with no address.
struct Netdev {
  Netdev(std::string device, const std::vector<std::string>& command) : name(std::move(device)) {
    run(command);
  }
  explicit Netdev(const std::string& device)
      : Netdev(device, {"ip", "link", "add", device, "type", "dummy"}) {}
  Netdev(const Netdev&) = delete;
  Netdev& operator=(const Netdev&) = delete;
  ~Netdev() { try_run({"ip", "link", "del", name}); }

  void set(const std::vector<std::string>& words) const {
    std::vector<std::string> command{"ip", "link", "set", name};
    command.insert(command.end(), words.begin(), words.end());
    run(command);
  }

  void bring_up(const std::string& address_and_prefix) const {
    set({"up"});
    run({"ip", "address", "add", address_and_prefix, "dev", name});
  }

  std::string name;
};

struct RdmaLink {
  RdmaLink(std::string link, const std::string& type, const std::string& netdev)
      : name(std::move(link)) {
    run({"rdma", "link", "add", name, "type", type, "netdev", netdev});
  }
  RdmaLink(const RdmaLink&) = delete;
  RdmaLink& operator=(const RdmaLink&) = delete;
  ~RdmaLink() {
    if (link_exists(name)) try_run({"rdma", "link", "del", name});
  }

  std::string name;
};

// An rxe link on a veth pair.
class SpareRoce {
 public:
  static constexpr const char* kDevice = "rxe_spare";
  static constexpr const char* kAddress = "198.18.0.77";

  SpareRoce() {
    run({"ip", "link", "set", "spare1", "up"});
    netdev_.bring_up(std::string(kAddress) + "/24");
    run({"rdma", "link", "add", kDevice, "type", "rxe", "netdev", netdev_.name});
  }

  // Returns only when every user has let go of the device.
  static void remove_device() { run({"rdma", "link", "del", kDevice}); }

 private:
  // The link goes with it, in the background: rxe's removal waits for whoever has it open.
  Netdev netdev_{"spare0", {"ip", "link", "add", "spare0", "type", "veth", "peer", "spare1"}};
};

}  // namespace loom::test
