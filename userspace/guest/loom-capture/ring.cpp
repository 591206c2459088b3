#include "ring.hpp"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <net/if_arp.h>
#include <sys/mman.h>

#include <span>

namespace loom::capture {
namespace {

constexpr uint32_t kBlocks = 256;
constexpr uint32_t kCrowded = 16;
constexpr uint32_t kRetireMs = 100;  // the kernel hands over a block this old, full or not

template <typename Value>
void set(const Fd& socket, int level, int option, const Value& value) {
  check(::setsockopt(socket.get(), level, option, &value, sizeof value), "setsockopt");
}

void set_filter(const Fd& socket, std::span<sock_filter> code) {
  set(socket, SOL_SOCKET, SO_ATTACH_FILTER,
      sock_fprog{static_cast<unsigned short>(code.size()), code.data()});
}

void bind_to(const Fd& socket, uint16_t protocol) {
  const sockaddr_ll address{.sll_family = AF_PACKET, .sll_protocol = htons(protocol)};
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
}

constexpr sock_filter load(int field) {
  return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + field));
}

std::atomic_ref<uint32_t> status(tpacket_hdr_v1& block) {
  return std::atomic_ref(block.block_status);
}

}  // namespace

Ring::Ring() : socket_(check(::socket(AF_PACKET, SOCK_DGRAM, 0), "socket")) {
  // A packet on the loopback interface is seen as it leaves and as it arrives. Keep one.
  sock_filter once[] = {
      load(SKF_AD_HATYPE),          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARPHRD_LOOPBACK, 0, 3),
      load(SKF_AD_PKTTYPE),         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 0), BPF_STMT(BPF_RET | BPF_K, kBlockSize),
  };
  set_filter(socket_, once);
  set(socket_, SOL_PACKET, PACKET_VERSION, int{TPACKET_V3});
  set(socket_, SOL_PACKET, PACKET_RX_RING,
      tpacket_req3{.tp_block_size = kBlockSize,
                   .tp_block_nr = kBlocks,
                   .tp_frame_size = kBlockSize,
                   .tp_frame_nr = kBlocks,
                   .tp_retire_blk_tov = kRetireMs});
  void* memory = ::mmap(nullptr, kBlocks * kBlockSize, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  if (memory == MAP_FAILED) throw_errno("mmap");
  memory_ = static_cast<char*>(memory);
  bind_to(socket_, ETH_P_ALL);
}

tpacket_hdr_v1& Ring::block(uint32_t number) const {
  return reinterpret_cast<tpacket_block_desc*>(memory_ + number % kBlocks * kBlockSize)->hdr.bh1;
}

bool Ring::read_block(const Reader& reader) {
  auto& oldest = block(next_);
  if (!(status(oldest) & TP_STATUS_USER)) return false;
  const char* at = memory_ + next_ % kBlocks * kBlockSize + oldest.offset_to_first_pkt;
  for (uint32_t i = 0; i < oldest.num_pkts; ++i) {
    const auto& packet = *reinterpret_cast<const tpacket3_hdr*>(at);
    reader(packet, *reinterpret_cast<const sockaddr_ll*>(at + TPACKET_ALIGN(sizeof packet)));
    at += packet.tp_next_offset;
  }
  status(oldest) = TP_STATUS_KERNEL;
  ++next_;
  return true;
}

bool Ring::crowded() const { return status(block(next_ + kCrowded)) & TP_STATUS_USER; }

tpacket_stats_v3 Ring::close() {
  // Binding anew waits for the packets that are on their way into the ring.
  sock_filter none[] = {BPF_STMT(BPF_RET | BPF_K, 0)};
  set_filter(socket_, none);
  bind_to(socket_, ETH_P_LOOP);
  tpacket_stats_v3 counts{};
  socklen_t size = sizeof counts;
  check(::getsockopt(fd(), SOL_PACKET, PACKET_STATISTICS, &counts, &size), "getsockopt");
  return counts;
}

}  // namespace loom::capture
