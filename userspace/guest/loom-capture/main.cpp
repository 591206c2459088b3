// Writes a guest's packets to standard output as a pcap file, until standard input ends.
#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>

#include "brakes.hpp"
#include "ring.hpp"

namespace loom::capture {
namespace {

constexpr std::chrono::milliseconds kLastBlockCheck{10};

struct FileHeader {
  uint32_t magic = 0xa1b23c4d;  // times are in nanoseconds
  uint16_t major = 2, minor = 4;
  uint32_t reserved[2] = {};
  uint32_t snap_length = 1 << 18;  // the most that libpcap reads
  uint32_t link_type = 276;        // LINUX_SLL2
};

struct RecordHeader {
  uint32_t seconds, nanoseconds, captured, length;
};

// In network order.
struct LinkHeader {
  uint16_t protocol, reserved;
  uint32_t interface;
  uint16_t hardware;
  uint8_t direction, address_length;
  uint8_t address[8];
};

size_t bytes_put = 0;

void put(const void* data, size_t size) {
  bytes_put += size;
  if (std::fwrite(data, 1, size, stdout) != size) throw_errno("write");
}

void put_packet(const tpacket3_hdr& packet, const sockaddr_ll& from) {
  LinkHeader link{.protocol = from.sll_protocol,
                  .interface = htonl(from.sll_ifindex),
                  .hardware = htons(from.sll_hatype),
                  .direction = from.sll_pkttype,
                  .address_length = from.sll_halen};
  std::ranges::copy(from.sll_addr, link.address);
  constexpr uint32_t kLink = sizeof link;
  const uint32_t size = std::min(packet.tp_snaplen, FileHeader{}.snap_length - kLink);
  const RecordHeader record{packet.tp_sec, packet.tp_nsec, kLink + size, kLink + packet.tp_len};
  put(&record, sizeof record);
  put(&link, sizeof link);
  put(reinterpret_cast<const char*>(&packet) + packet.tp_mac, size);
}

void capture() {
  static std::array<char, 1 << 16> buffer;
  std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size());
  static Ring& ring = *new Ring;  // the brakes read it until the process has ended
  fit_brakes(ring);
  const FileHeader header;
  put(&header, sizeof header);
  std::fputs("capturing\n", stderr);

  uint32_t written = 0;  // wraps as the kernel's count does
  const auto write_block = [&written] {
    const bool any = ring.read_block([&](const tpacket3_hdr& packet, const sockaddr_ll& from) {
      put_packet(packet, from);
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
  std::fprintf(stderr, "%zu bytes\n", bytes_put);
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
