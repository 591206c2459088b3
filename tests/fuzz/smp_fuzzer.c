// SPDX-License-Identifier: GPL-2.0
/*
 * A series of SMPs, cable pulls and traps against one subnet. Each step is a
 * struct step and then, for an SMP, as many of its 256 bytes as the input has.
 */
#include "ib/subnet/forward.c"
#include "ib/subnet/sma.c"
#include "ib/subnet/sma_port.c"
#include "ib/subnet/smp_route.c"
#include "ib/subnet/star.c"
#include "ib/subnet/subnet.c"

#define HCAS 9 /* enough for a second word in the multicast masks */
#define LINKS (HCAS * 2)

enum action { SEND, SEND_TO_OWN_AGENT, TOGGLE_CABLE, TOGGLE_SM, ACTIONS };

struct step {
  u8 action;
  u8 port;
  __be16 dlid;
};

static struct star star;

/* What the rest of the driver takes for granted. */
static void check_port(const struct subnet_port* port) {
  assert(port->state >= SUBNET_DOWN && port->state <= SUBNET_ACTIVE);
  assert((port->state == SUBNET_DOWN) == (port->peer->state == SUBNET_DOWN));
  assert(port->state == SUBNET_DOWN || (!port->unplugged && !port->peer->disabled));
  assert(port->mtu >= 1 && port->mtu <= SUBNET_MTU_4096);
  assert(port->lid < SUBNET_FIRST_MLID && port->lmc < 8);
  assert(port->guids[0] == port->node->guid + port->number);
}

static void send_smp(struct subnet_port* from, struct smp* smp, u16 dlid, u64 now) {
  struct smp_lids lids = {from->lid, dlid};
  struct subnet_port* to = star_carry_smp(&star, from, smp, &lids, now);

  if (!to) return;
  assert(!to->node->is_switch && (to == from || to->state != SUBNET_DOWN));
  sma_process(&star.net, to, smp, now);
}

static void send_trap(struct subnet_port* port, u64 now) {
  struct smp smp;

  if (sma_next_trap(port, &smp)) send_smp(port, &smp, port->sm_lid, now);
}

static void take_step(const struct step* step, struct smp* smp, u64 now) {
  struct subnet_port* port = &star.hca_ports[step->port % LINKS];
  u16 dlid = be16_to_cpu(step->dlid);
  const struct subnet_port* to;

  switch (step->action % ACTIONS) {
    case SEND:
      send_smp(port, smp, dlid, now);
      break;
    case SEND_TO_OWN_AGENT:
      sma_process(&star.net, port, smp, now);
      break;
    case TOGGLE_CABLE:
      subnet_plug(&star.net, port, port->unplugged);
      break;
    case TOGGLE_SM:
      subnet_set_capabilities(&star.net, port, port->capabilities ^ SUBNET_CAP_SM);
      break;
  }
  send_trap(&star.sw_ports[0], now);
  send_trap(port, now);

  to = star_forward(&star, port, dlid);
  assert(!to || (port->state == SUBNET_ACTIVE && to->state >= SUBNET_ARMED));
  assert(!subnet_replicates(port->peer, dlid) || subnet_is_multicast(dlid));
  for (unsigned int i = 0; i < LINKS; i++) check_port(&star.hca_ports[i]);
}

int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  struct step step;
  u64 now = 1;

  memset(&star, 0, sizeof(star));
  star_init(&star, 0, HCAS, 2);
  for (unsigned int i = 0; i < HCAS; i++) subnet_power(&star.net, &star.hcas[i], true);

  while (size >= sizeof(step)) {
    struct smp smp = {};
    size_t len;

    memcpy(&step, data, sizeof(step));
    len = step.action % ACTIONS < TOGGLE_CABLE ? min(size - sizeof(step), sizeof(smp)) : 0;
    memcpy(&smp, data + sizeof(step), len);
    data += sizeof(step) + len;
    size -= sizeof(step) + len;
    take_step(&step, &smp, now++);
  }
  return 0;
}
