// The packets of every interface, in a ring of blocks that the kernel fills.
#pragma once

#include <linux/if_packet.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <loom/fd.hpp>

namespace loom::capture {

constexpr uint32_t kBlockSize = 1 << 18;

class Ring {
 public:
  using Reader = std::function<void(const tpacket3_hdr&, const sockaddr_ll&)>;

  Ring();

  [[nodiscard]] int fd() const { return socket_.get(); }
  // Passes on the packets of the oldest block and frees it. Returns false if none was ready.
  bool read_block(const Reader& reader);
  // Whether the reader is far behind. Any thread may ask.
  [[nodiscard]] bool crowded() const;
  // Takes no more packets, and returns how many have come and how many of those found no room.
  tpacket_stats_v3 close();

 private:
  [[nodiscard]] tpacket_hdr_v1& block(uint32_t number) const;

  Fd socket_;
  char* memory_;
  std::atomic<uint32_t> next_ = 0;
};

}  // namespace loom::capture
