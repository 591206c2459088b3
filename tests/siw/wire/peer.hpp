// SPDX-License-Identifier: GPL-2.0
// The far end of a connection, on a plain TCP socket. It sends what it is told to, and throws if
// what it receives breaks the rules that hold for every FPDU.
#pragma once

#include <array>

#include <loom/rdmacm.hpp>

#include "wire.hpp"

namespace loom::iwarp {

class Peer {
 public:
  Peer() = default;
  explicit Peer(Fd socket);
  // An `mss` other than 0 limits the TCP segments of both sides.
  static Peer dial(const verbs::Address& address, int mss = 0);

  void use_crc(bool on) { crc_ = on; }

  // Valid segments. The untagged ones take the next sequence number of their queue.
  Segment send(Bytes payload, Opcode opcode = kSend, uint32_t invalidate = 0);
  Segment read_request(const ReadRequest& request);
  Segment terminate(const Terminate& terminate);
  static Segment write(verbs::Remote to, Bytes payload);
  static Segment read_response(const ReadRequest& request, Bytes payload);
  // Cuts a message into segments of at most `size` bytes of payload.
  static std::vector<Segment> cut(const Segment& message, size_t size);

  [[nodiscard]] Bytes framed(const std::vector<Segment>& segments) const;
  void put(View bytes) const;
  void put(const Segment& segment) const { put(framed({segment})); }
  // Pauses after each piece, so that the device meets the end of its input there.
  void put_split(View bytes, size_t at) const;
  void put_bytewise(View bytes) const;

  Frame take_frame();
  // Nothing if the stream ends where an FPDU would begin.
  std::optional<Segment> try_take();
  Segment take();
  // Joins the segments of the next message, which must follow each other without gap.
  Segment take_message();
  // Skips whatever else was on its way.
  Terminate take_terminate();
  Bytes take_to_end();

  // Whether the next thing to arrive is the end of the stream, orderly or not.
  [[nodiscard]] bool sees_end() const;
  [[nodiscard]] bool has_input(verbs::Timeout timeout) const;

  void close() { socket_.reset(); }
  void close_sending() const;
  void reset();

 private:
  Bytes take_bytes(size_t count);
  void check_sequence(const Segment& segment);

  Fd socket_;
  bool crc_ = false;
  std::array<uint32_t, 3> next_sent_{1, 1, 1};
  std::array<uint32_t, 3> next_expected_{1, 1, 1};
};

class PeerListener {
 public:
  explicit PeerListener(const std::string& host);

  [[nodiscard]] const verbs::Address& address() const { return address_; }
  [[nodiscard]] Peer accept() const;
  void close() { socket_.reset(); }

 private:
  verbs::Address address_;
  Fd socket_;
};

}  // namespace loom::iwarp
