// SPDX-License-Identifier: GPL-2.0
// The input is one InfiniBand packet. What is accepted must fit its bytes, and be built again.
#include "ib/link/wire.c"

static void rebuild(const struct loomib_packet* packet, const u8* payload, size_t used) {
  u8* wire = calloc(1, used);
  struct loomib_packet again;
  const u8* payload_again;

  const size_t headers = loomib_wire_build(wire, packet);
  assert(headers <= LOOMIB_MAX_HEADERS);
  memcpy(wire + headers, payload, packet->length);
  assert(loomib_wire_parse(wire, used, &again, &payload_again) == used);
  assert(payload_again == wire + headers && !memcmp(&again, packet, sizeof(again)));
  free(wire);
}

static void parse(const u8* data, size_t len) {
  struct loomib_packet packet;
  const u8* payload;

  const size_t used = loomib_wire_parse(data, len, &packet, &payload);
  if (!used) return;
  assert(used <= len && payload > data && payload + packet.length <= data + used);
  assert(packet.kind < LOOMIB_KINDS && packet.length <= LOOMIB_MAX_PAYLOAD);
  assert(used + LOOMIB_ICRC_BYTES == loomib_packet_bytes(&packet));
  rebuild(&packet, payload, used);
  assert(!loomib_wire_parse(data, used - 1, &packet, &payload));
}

// Few inputs have lengths that agree by chance, so each is also tried with them mended.
int LLVMFuzzerTestOneInput(const u8* data, size_t len) {
  const size_t behind_grh = LOOMIB_LRH_BYTES + LOOMIB_GRH_BYTES;

  parse(data, len);
  len &= ~(size_t)3;
  if (len < LOOMIB_LRH_BYTES) return 0;
  u8* mended = memcpy(malloc(len), data, len);
  put_unaligned_be16((len + LOOMIB_ICRC_BYTES) / 4, mended + 4);
  if (len >= behind_grh && (mended[1] & 3) == NEXT_IS_GRH) {
    put_unaligned_be16(len + LOOMIB_ICRC_BYTES - behind_grh, mended + 12);
    mended[14] = GRH_NEXT_IS_BTH;
  }
  parse(mended, len);
  free(mended);
  return 0;
}
