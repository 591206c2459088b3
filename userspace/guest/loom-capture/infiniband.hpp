// The InfiniBand packets in a trunk's frames, as they would be on a cable.
#pragma once

#include <vector>

#include "file.hpp"

namespace loom::capture {

// `packet` reaches from its LRH through its padding. The result has both CRCs too.
std::vector<uint8_t> with_crcs(View packet);
void add_packets_of_frame(File& file, Time time, View frame);

}  // namespace loom::capture
