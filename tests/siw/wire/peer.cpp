// SPDX-License-Identifier: GPL-2.0
#include "peer.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

namespace loom::iwarp {
namespace {

using verbs::kPatience;

template <typename Value>
void set_option(const Fd& socket, int level, int name, const Value& value) {
  check(setsockopt(socket.get(), level, name, &value, sizeof(value)), "setsockopt");
}

Fd new_socket(int family) {
  Fd socket(check(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  // A fixed receive buffer lets a test stall the device by not reading.
  set_option(socket, SOL_SOCKET, SO_RCVBUF, 128 * 1024);
  // rdma_cm may choose this port for a later test's listener, while TCP has it in TIME_WAIT.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

void require(bool rule_holds, const char* otherwise) {
  if (!rule_holds) throw std::runtime_error(std::string("the device sent ") + otherwise);
}

void check_header(const Segment& segment) {
  require(segment.ddp_version == 1 && segment.rdmap_version == 1, "a version other than 1");
  require(segment.ddp_reserved == 0 && segment.rdmap_reserved == 0, "reserved bits");
  require(segment.opcode <= kTerminate, "an unknown opcode");
  require(segment.tagged == (segment.opcode == kWrite || segment.opcode == kReadResponse),
          "the wrong buffer model for its opcode");
  const bool invalidates =
      segment.opcode == kSendInvalidate || segment.opcode == kSendSolicitedInvalidate;
  require(segment.tagged || invalidates || segment.stag == 0, "an STag in a reserved field");
}

Queue queue_for(uint8_t opcode) {
  if (opcode == kReadRequest) return kReadQueue;
  return opcode == kTerminate ? kTerminateQueue : kSendQueue;
}

}  // namespace

Peer::Peer(Fd socket) : socket_(std::move(socket)) {
  const timeval patience{.tv_sec = kPatience.count() / 1000, .tv_usec = 0};
  set_option(socket_, SOL_SOCKET, SO_RCVTIMEO, patience);
  set_option(socket_, SOL_SOCKET, SO_SNDTIMEO, patience);
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

Peer Peer::dial(const verbs::Address& address, int mss) {
  Peer peer(new_socket(address.family()));
  if (mss != 0) set_option(peer.socket_, IPPROTO_TCP, TCP_MAXSEG, mss);
  check(connect(peer.socket_.get(), address.get(), address.size()), "connect");
  return peer;
}

Segment Peer::send(Bytes payload, Opcode opcode, uint32_t invalidate) {
  const Queue queue = queue_for(opcode);
  return {.opcode = opcode,
          .stag = invalidate,
          .queue = queue,
          .msn = next_sent_.at(queue)++,
          .payload = std::move(payload)};
}

Segment Peer::read_request(const ReadRequest& request) {
  return send(request.encode(), kReadRequest);
}

Segment Peer::terminate(const Terminate& terminate) { return send(terminate.encode(), kTerminate); }

Segment Peer::write(verbs::Remote to, Bytes payload) {
  return {.tagged = true,
          .opcode = kWrite,
          .stag = to.key,
          .offset = to.address,
          .payload = std::move(payload)};
}

Segment Peer::read_response(const ReadRequest& request, Bytes payload) {
  Segment response = write({request.sink_offset, request.sink_stag}, std::move(payload));
  response.opcode = kReadResponse;
  return response;
}

std::vector<Segment> Peer::cut(const Segment& message, size_t size) {
  std::vector<Segment> segments;
  Segment segment = message;
  for (View rest = message.payload; !rest.empty();) {
    const View piece = rest.first(std::min(size, rest.size()));
    rest = rest.subspan(piece.size());
    segment.payload.assign(piece.begin(), piece.end());
    segment.last = rest.empty();
    segments.push_back(segment);
    segment.offset += piece.size();
  }
  return segments;
}

Bytes Peer::framed(const std::vector<Segment>& segments) const {
  Bytes stream;
  for (const Segment& segment : segments) stream = std::move(stream) + fpdu(segment.encode(), crc_);
  return stream;
}

void Peer::put(View bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    bytes = bytes.subspan(static_cast<size_t>(check(sent, "sending to the device")));
  }
}

void Peer::put_split(View bytes, size_t at) const {
  for (const View piece : {bytes.first(at), bytes.subspan(at)}) {
    if (piece.empty()) continue;
    put(piece);
    // The result must not depend on this; it only keeps the pieces apart.
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void Peer::put_bytewise(View bytes) const {
  for (size_t at = 0; at < bytes.size(); ++at) put_split(bytes.subspan(at, 1), 0);
}

Bytes Peer::take_bytes(size_t count) {
  Bytes bytes(count);
  for (size_t have = 0; have < count;) {
    const ssize_t got = recv(socket_.get(), &bytes[have], count - have, 0);
    require(check(got, "waiting for the device") > 0, "the end of the stream too early");
    have += static_cast<size_t>(got);
  }
  return bytes;
}

Frame Peer::take_frame() {
  const Bytes header = take_bytes(kFrameHeaderSize);
  return Frame::parse(header + take_bytes(big_endian(View(header).last(2))));
}

void Peer::check_sequence(const Segment& segment) {
  require(segment.queue == queue_for(segment.opcode), "a message to the wrong queue");
  uint32_t& expected = next_expected_.at(segment.queue);
  require(segment.msn == expected, "a sequence number out of turn");
  if (segment.last) ++expected;
}

std::optional<Segment> Peer::try_take() {
  uint8_t first = 0;
  if (check(recv(socket_.get(), &first, 1, MSG_PEEK), "waiting for an FPDU") == 0) return {};

  const size_t length = big_endian(take_bytes(2));
  const size_t padding = (4 - (2 + length) % 4) % 4;
  const Bytes ulpdu = take_bytes(length);
  require(take_bytes(padding) == Bytes(padding), "padding that is not zero");
  const Bytes crc = take_bytes(4);
  if (crc_) require(std::ranges::equal(crc, View(fpdu(ulpdu, true)).last(4)), "a bad CRC");

  Segment segment = Segment::parse(ulpdu);
  check_header(segment);
  if (!segment.tagged) check_sequence(segment);
  return segment;
}

Segment Peer::take() {
  std::optional<Segment> segment = try_take();
  if (!segment) throw std::runtime_error("the device closed where an FPDU was due");
  return std::move(*segment);
}

Segment Peer::take_message() {
  Segment message = take();
  require(message.tagged || message.offset == 0, "a message that does not begin at offset 0");
  while (!message.last) {
    const Segment next = take();
    require(next.opcode == message.opcode && next.stag == message.stag, "mixed segments");
    require(next.offset == message.offset + message.payload.size(), "segments with a gap");
    message.payload = std::move(message.payload) + next.payload;
    message.last = next.last;
  }
  return message;
}

Terminate Peer::take_terminate() {
  Segment segment = take();
  while (segment.opcode != kTerminate) segment = take();
  require(segment.last && segment.offset == 0, "a TERMINATE in pieces");
  return Terminate::parse(segment.payload);
}

Bytes Peer::take_to_end() {
  Bytes all;
  Bytes piece(kMaxUlpdu);
  while (!sees_end()) {
    const ssize_t got = recv(socket_.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    all.insert(all.end(), piece.begin(), piece.begin() + check(got, "waiting for the end"));
  }
  return all;
}

bool Peer::sees_end() const {
  uint8_t byte = 0;
  const ssize_t got = recv(socket_.get(), &byte, 1, MSG_PEEK);
  return got == 0 || (got < 0 && errno == ECONNRESET);
}

bool Peer::has_input(verbs::Timeout timeout) const { return wait_readable(socket_.get(), timeout); }

void Peer::close_sending() const { check(shutdown(socket_.get(), SHUT_WR), "shutdown"); }

void Peer::reset() {
  set_option(socket_, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
  close();
}

PeerListener::PeerListener(const std::string& host)
    : address_(host), socket_(new_socket(address_.family())) {
  socklen_t size = address_.size();
  check(bind(socket_.get(), address_.get(), size), "bind");
  check(listen(socket_.get(), 4), "listen");
  check(getsockname(socket_.get(), address_.get(), &size), "getsockname");
}

Peer PeerListener::accept() const {
  if (!wait_readable(socket_.get(), kPatience))
    throw_errno("waiting for the device to call", ETIMEDOUT);
  return Peer(Fd(check(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept")));
}

}  // namespace loom::iwarp
