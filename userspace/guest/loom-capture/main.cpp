// Writes a guest's packets to standard output as a capture file, until standard input ends.
#include <arpa/inet.h>
#include <kernel.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>

#include "brakes.hpp"
#include "ib/link/frame.h"
#include "infiniband.hpp"
#include "ring.hpp"

namespace loom::capture {
namespace {

constexpr std::chrono::milliseconds kLastBlockCheck{10};

// In network order.
struct LinkHeader {
  uint16_t protocol, reserved;
  uint32_t interface;
  uint16_t hardware;
  uint8_t direction, address_length;
  uint8_t address[8];
};

void put_packet(File& file, const tpacket3_hdr& packet, const sockaddr_ll& from, unsigned trunk) {
  const Time time{packet.tp_sec, packet.tp_nsec};
  const View bytes(reinterpret_cast<const uint8_t*>(&packet) + packet.tp_mac, packet.tp_snaplen);
  if (static_cast<unsigned>(from.sll_ifindex) == trunk) {
    if (from.sll_protocol == htons(TRUNK_ETHERTYPE)) add_packets_of_frame(file, time, bytes);
    return;
  }
  LinkHeader link{.protocol = from.sll_protocol,
                  .interface = htonl(from.sll_ifindex),
                  .hardware = htons(from.sll_hatype),
                  .direction = from.sll_pkttype,
                  .address_length = from.sll_halen};
  std::ranges::copy(from.sll_addr, link.address);
  const uint32_t size = std::min<uint32_t>(bytes.size(), File::kSnapLength - sizeof link);
  file.add(0, time, view_of(link), bytes.first(size), packet.tp_len - size);
}

void capture() {
  static std::array<char, 1 << 16> buffer;
  std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size());
  static Ring& ring = *new Ring;  // the brakes read it until the process has ended
  fit_brakes(ring);
  const unsigned trunk = ::if_nametoindex("trunk");
  File file(trunk ? TRUNK_MAX_PORTS : 0);
  std::fputs("capturing\n", stderr);

  uint32_t written = 0;  // wraps as the kernel's count does
  const auto write_block = [&] {
    const bool any = ring.read_block([&](const tpacket3_hdr& packet, const sockaddr_ll& from) {
      put_packet(file, packet, from, trunk);
      ++written;
    });
    check(std::fflush(stdout), "write");
    return any;
  };
  std::array<pollfd, 2> waiting{{{STDIN_FILENO, POLLIN}, {ring.fd(), POLLIN}}};
  while (!waiting[0].revents) {
    ::poll(waiting.data(), waiting.size(), write_block() ? 0 : -1);
  }
  const auto counts = ring.close();
  while (written != counts.tp_packets - counts.tp_drops) {
    if (!write_block()) std::this_thread::sleep_for(kLastBlockCheck);
  }
  std::fprintf(stderr, "%zu bytes\n", file.size());
  if (counts.tp_drops) {
    throw std::runtime_error(std::to_string(counts.tp_drops) + " packets found no room");
  }
}

}  // namespace
}  // namespace loom::capture

int main() try {
  loom::capture::capture();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
