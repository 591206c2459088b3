// SPDX-License-Identifier: GPL-2.0
// A topology file. One that is accepted must make a subnet whose cables fit, and a picture.
#include "fabric/map.hpp"
#include "fabric/reader.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace loom::fabric;  // NOLINT(google-build-using-namespace)
  Network network(parse_topology({reinterpret_cast<const char*>(data), size}, "input"), 1, {});
  for (const Port* end : network.cables()) assert(end->peer != end && end->peer->peer == end);
  const std::string picture = draw_map(network, Faults(network));
  assert(picture.find_first_of(std::string("\0\x1b\r", 3)) == picture.npos);
  return 0;
} catch (const std::invalid_argument&) {
  return 0;
}
