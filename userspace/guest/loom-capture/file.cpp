#include "file.hpp"

#include <array>
#include <cstdio>
#include <loom/fd.hpp>

namespace loom::capture {
namespace {

template <size_t Count>
using Words = std::array<uint32_t, Count>;

constexpr uint32_t kLinuxSll2 = 276, kErf = 197;
constexpr uint32_t kPcapInNanoseconds = 0xa1b23c4d, kPcapVersion = 2 | 4 << 16;
constexpr uint32_t kSection = 0x0a0d0d0a, kByteOrder = 0x1a2b3c4d, kInterface = 1, kPacket = 6;
constexpr uint32_t kResolutionOption = 9 | 1 << 16, kNineDigits = 9;

}  // namespace

File::File(unsigned infiniband_ports) : is_pcapng_(infiniband_ports) {
  if (!is_pcapng_) {
    put(view_of(Words<6>{kPcapInNanoseconds, kPcapVersion, 0, 0, kSnapLength, kLinuxSll2}));
    return;
  }
  // A block has its length at both ends. This one is of version 1, and does not give the file's.
  put(view_of(Words<7>{kSection, 28, kByteOrder, 1, ~0U, ~0U, 28}));
  for (unsigned i = 0; i <= infiniband_ports; ++i) {
    put(view_of(Words<8>{kInterface, 32, i ? kErf : kLinuxSll2, kSnapLength, kResolutionOption,
                         kNineDigits, 0, 32}));
  }
}

void File::put(View bytes) {
  size_ += bytes.size();
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) throw_errno("write");
}

void File::add(uint32_t interface, Time time, View head, View rest, uint32_t missing) {
  const auto size = static_cast<uint32_t>(head.size() + rest.size());
  const uint32_t padding = -size % 4, block = 32 + size + padding;
  const uint64_t when = time.seconds * uint64_t{1'000'000'000} + time.nanoseconds;
  if (is_pcapng_) {
    put(view_of(Words<7>{kPacket, block, interface, static_cast<uint32_t>(when >> 32),
                         static_cast<uint32_t>(when), size, size + missing}));
  } else {
    put(view_of(Words<4>{time.seconds, time.nanoseconds, size, size + missing}));
  }
  put(head);
  put(rest);
  if (is_pcapng_) put(view_of(Words<2>{0, block}).subspan(4 - padding));
}

}  // namespace loom::capture
