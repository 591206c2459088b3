// tcpdump drops what it cannot write in time. These slow the guest down instead: while the ring is
// crowded, a real-time thread on each CPU leaves the senders only the 5% that Linux reserves.
#pragma once

#include "ring.hpp"

namespace loom::capture {

// The calling thread is put above the brakes. They, and so the ring, last as long as the process.
void fit_brakes(const Ring& ring);

}  // namespace loom::capture
