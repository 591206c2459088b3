// SPDX-License-Identifier: GPL-2.0
#include "client.hpp"

#include <net/if.h>
#include <netpacket/packet.h>

#include <random>

#include "command.hpp"
#include "socket.hpp"
#include "stream.hpp"

namespace loom::fabric {
namespace {

constexpr std::chrono::seconds kPatience(60);

Fd open_trunk(const std::string& name) {
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_protocol = cpu_to_be16(kCommandType),
                            .sll_ifindex = static_cast<int>(::if_nametoindex(name.c_str()))};
  if (!address.sll_ifindex) refuse("no interface is called " + quote(name) + "; give --socket");
  Fd socket(check(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "only root can use the trunk"));
  const int room = 128 << 20;  // for the largest map
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  return socket;
}

class Answer {
 public:
  explicit Answer(uint32_t asker) : asker_(asker) {}

  void take(View payload) {
    const auto header = take_plain<CommandHeader>(payload);
    if (!header || header->asker != asker_ || header->kind == CommandHeader::kRequest) return;
    const size_t length = be16_to_cpu(header->length);
    if (be32_to_cpu(header->part) != parts_++ || length > payload.size()) {
      throw std::runtime_error("a part of the fabric's answer was lost");
    }
    text.append(reinterpret_cast<const char*>(payload.data()), length);
    if (header->kind == CommandHeader::kRefused) refuse(text);
    is_whole = header->kind == CommandHeader::kDone;
  }

  std::string text;
  bool is_whole = false;

 private:
  uint32_t asker_, parts_ = 0;
};

Bytes request_of(uint32_t asker, std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text += word + '\0';
  if (text.size() > kMaxCommandBytes) refuse("a command has at most 4,096 bytes");
  Bytes payload;
  append(payload,
         view_of(CommandHeader{asker, 0, cpu_to_be16(text.size()), CommandHeader::kRequest}));
  payload.insert(payload.end(), text.begin(), text.end());
  return payload;
}

}  // namespace

std::string ask(const std::string& path, const std::string& trunk,
                std::span<const std::string> words) {
  const uint32_t asker = std::random_device()();
  const bool is_stream = !path.empty();
  Bytes out;
  append_frame(out, kCommandType, request_of(asker, words));
  // On an interface, a frame has no length before it.
  const View request = View(out).subspan(is_stream ? 0 : sizeof(uint32_t));
  const Fd socket = is_stream ? unix_socket(path, ::connect) : open_trunk(trunk);
  if (!socket) throw_errno("no fabric listens on " + printable(path));
  check(::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL), "send");

  Answer answer(asker);
  Bytes in;
  for (Bytes block(kMaxFrame); !answer.is_whole;) {
    if (!wait_readable(socket.get(), kPatience)) throw std::runtime_error("the fabric is silent");
    const size_t size = check(::recv(socket.get(), block.data(), block.size(), 0), "recv");
    if (!size) throw std::runtime_error("the fabric has ended");
    if (!is_stream) append(in, view_of(cpu_to_be32(size)));
    append(in, View(block).first(size));
    View rest = in;
    while (const auto frame = take_frame(rest)) answer.take(frame->payload);
    in.erase(in.begin(), in.end() - static_cast<ptrdiff_t>(rest.size()));
  }
  return answer.text;
}

}  // namespace loom::fabric
