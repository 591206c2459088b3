// SPDX-License-Identifier: GPL-2.0
#include "shapes.hpp"

#include "text.hpp"

namespace loom::fabric {
namespace {

constexpr unsigned kLargestTree = 56;  // the next would need more LIDs than there are

// Of `count` nodes called STEM1 and so on, returns the first.
uint32_t add_row(Builder& builder, Kind kind, unsigned ports, const std::string& stem,
                 unsigned count) {
  uint32_t last = 0;
  for (unsigned i = 1; i <= count; ++i) {
    last =
        builder.add({.kind = kind, .port_count = ports, .description = stem + std::to_string(i)});
  }
  return last + 1 - count;
}

}  // namespace

Topology star_of(unsigned guests) {
  Builder builder;
  const uint32_t centre = builder.add({.kind = Kind::kSwitch,
                                       .port_count = guests * TRUNK_MAX_PORTS,
                                       .description = "switch1",
                                       .guid = STAR_SWITCH_GUID});
  unsigned used = 0;
  for (unsigned id = 0; id < guests; ++id) {
    for (unsigned i = 0; i < TRUNK_MAX_HCAS; ++i) {
      const uint32_t hca = builder.add(
          {.port_count = SUBNET_MAX_HCA_PORTS,
           .description = "node" + std::to_string(id + 1) + " loomib" + std::to_string(i),
           .guid = star_hca_guid(id, i)});
      for (unsigned port = 1; port <= SUBNET_MAX_HCA_PORTS; ++port) {
        builder.connect({hca, port}, {centre, ++used}, {});
      }
    }
  }
  Topology topology = builder.finish();
  topology.adapters_of_guest = TRUNK_MAX_HCAS;
  return topology;
}

// The lower half of a leaf's and of a middle switch's ports lead down.
Topology fat_tree(unsigned ports) {
  if (ports < 2 || ports > kLargestTree || ports % 2) {
    refuse("in fat-tree:K, K is an even number from 2 to " + std::to_string(kLargestTree));
  }
  const unsigned half = ports / 2, row = ports * half;
  const Rate rate{SUBNET_4X, SUBNET_EDR};
  Builder builder;
  const uint32_t hosts = add_row(builder, Kind::kAdapter, 1, "host", row * half);
  const uint32_t leaves = add_row(builder, Kind::kSwitch, ports, "leaf", row);
  const uint32_t middles = add_row(builder, Kind::kSwitch, ports, "middle", row);
  const uint32_t spines = add_row(builder, Kind::kSwitch, ports, "spine", half * half);
  for (unsigned i = 0; i < row; ++i) {
    const unsigned pod = i / half, place = i % half;
    for (unsigned j = 0; j < half; ++j) {
      builder.connect({hosts + i * half + j, 1}, {leaves + i, j + 1}, rate);
      builder.connect({leaves + i, half + j + 1}, {middles + pod * half + j, place + 1}, rate);
      builder.connect({middles + i, half + j + 1}, {spines + place * half + j, pod + 1}, rate);
    }
  }
  return builder.finish();
}

}  // namespace loom::fabric
