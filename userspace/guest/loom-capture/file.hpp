// A capture file on standard output: pcap, or pcapng when it holds InfiniBand too.
#pragma once

#include <cstdint>
#include <span>

namespace loom::capture {

using View = std::span<const uint8_t>;

template <typename Plain>
View view_of(const Plain& plain) {
  return {reinterpret_cast<const uint8_t*>(&plain), sizeof plain};
}

struct Time {
  uint32_t seconds, nanoseconds;
};

class File {
 public:
  static constexpr uint32_t kSnapLength = 1 << 18;  // the most that libpcap reads

  // Interface 0 is the guest's network, and the others are its InfiniBand ports.
  explicit File(unsigned infiniband_ports);

  // The packet is `head` and then `rest`, and had `missing` bytes more.
  void add(uint32_t interface, Time time, View head, View rest, uint32_t missing = 0);
  [[nodiscard]] size_t size() const { return size_; }

 private:
  void put(View bytes);

  bool is_pcapng_;
  size_t size_ = 0;
};

}  // namespace loom::capture
