// SPDX-License-Identifier: GPL-2.0
// What a subnet is made of, before anything runs on it.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plain.hpp"

namespace loom::fabric {

inline constexpr size_t kMaxNodes = SUBNET_FIRST_MLID - 1;  // each needs a LID
inline constexpr size_t kMaxSwitches = 4096;
inline constexpr size_t kMaxPorts = 1 << 19;
inline constexpr unsigned kMaxPortsOfNode = 254;

enum class Kind { kAdapter, kSwitch, kRouter };

// In the bits of subnet.h. 0 where a file does not say.
struct Rate {
  uint8_t width = 0;
  uint8_t speed = 0;
};

unsigned lanes_of(uint8_t width);
// These give 0 for what is none.
uint8_t width_of(unsigned lanes);
uint8_t speed_of(std::string_view name);
// Such as 4xEDR.
std::string to_string(Rate rate);

struct End {
  uint32_t node = 0;
  unsigned port = 0;
  bool operator==(const End&) const = default;
};

struct Topology {
  struct Node {
    Kind kind = Kind::kAdapter;
    unsigned port_count = 0;
    std::string name;  // by which its file knows it, if it does
    std::string description;
    uint64_t guid = 0, system_guid = 0;
    uint32_t vendor = SUBNET_VENDOR_ID;
    uint16_t device = 0;
    std::unordered_map<unsigned, uint64_t> port_guids;  // where they are not the usual ones

    [[nodiscard]] uint64_t port_guid(unsigned port) const;
  };
  struct Cable {
    End ends[2];
    Rate rate;
  };

  std::vector<Node> nodes;
  std::vector<Cable> cables;
  unsigned adapters_of_guest = 1;
};

// Refuses, with std::invalid_argument, whatever contradicts what it has been given before.
class Builder {
 public:
  // A node without a GUID is given one.
  uint32_t add(Topology::Node node);
  // For formats that show a node's size only by its ports.
  void grow(uint32_t node, unsigned port_count);
  // A cable may be given from both ends. Where those differ in their rates, the lesser holds.
  void connect(End near, End far, Rate rate);
  void set_port_guid(End end, uint64_t guid);
  [[nodiscard]] const Topology::Node& node(uint32_t index) const { return topology_.nodes[index]; }
  Topology finish();

 private:
  [[nodiscard]] std::string label(End end) const;
  void check_exists(End end) const;

  Topology topology_;
  size_t switches_ = 0, ports_ = 0;
  std::unordered_set<uint64_t> guids_;
  std::unordered_map<uint64_t, End> port_guids_;
  std::unordered_map<uint64_t, size_t> cable_at_;
};

}  // namespace loom::fabric
