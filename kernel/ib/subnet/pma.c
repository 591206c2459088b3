// SPDX-License-Identifier: GPL-2.0
/* The performance management agent, which reports the ports' counters. */
#include <linux/kernel.h>
#include <linux/string.h>

#include "pma.h"
#include "smp.h"

#define PMA_CLASS		0x04
#define CLASS_PORT_INFO		0x01
#define PORT_COUNTERS		0x12
#define PORT_COUNTERS_EXTENDED	0x1d
#define HAS_EXTENDED_WIDTH	0x0200
#define CLASS_RESPONSE_TIME	18

/* Offsets in a MAD, and in the data of both counter attributes. */
enum { CLASS = 1, VERSION = 2, METHOD = 3, STATUS = 4, ATTRIBUTE = 16, DATA = 64 };
enum { PORT_SELECT = 1, COUNTER_SELECT = 2, FIRST_COUNTER = 4 };

struct field {
	u8 counter;
	u8 select;	/* the bit of CounterSelect that clears it */
	u8 offset;
	u8 bytes;
};

static const struct field basic[] = {
	{ SUBNET_SYMBOL_ERRORS, 0, 4, 2 },
	{ SUBNET_LINK_DOWNED, 2, 7, 1 },
	{ SUBNET_RCV_ERRORS, 3, 8, 2 },
	{ SUBNET_RELAY_ERRORS, 5, 12, 2 },
	{ SUBNET_XMIT_DISCARDS, 6, 14, 2 },
	{ SUBNET_XMIT_CONSTRAINT_ERRORS, 7, 16, 1 },
	{ SUBNET_RCV_CONSTRAINT_ERRORS, 8, 17, 1 },
	{ SUBNET_XMIT_WORDS, 12, 24, 4 },
	{ SUBNET_RCV_WORDS, 13, 28, 4 },
	{ SUBNET_XMIT_PACKETS, 14, 32, 4 },
	{ SUBNET_RCV_PACKETS, 15, 36, 4 },
	{}
};

static const struct field extended[] = {
	{ SUBNET_XMIT_WORDS, 0, 8, 8 },
	{ SUBNET_RCV_WORDS, 1, 16, 8 },
	{ SUBNET_XMIT_PACKETS, 2, 24, 8 },
	{ SUBNET_RCV_PACKETS, 3, 32, 8 },
	{ SUBNET_XMIT_UNICAST, 4, 40, 8 },
	{ SUBNET_RCV_UNICAST, 5, 48, 8 },
	{ SUBNET_XMIT_MULTICAST, 6, 56, 8 },
	{ SUBNET_RCV_MULTICAST, 7, 64, 8 },
	{}
};

static u16 get16(const u8 *from)
{
	return from[0] << 8 | from[1];
}

/* A counter stops at its maximum. */
static void put(u8 *to, u64 value, u8 bytes)
{
	value = min_t(u64, value, ~0ULL >> (64 - 8 * bytes));
	for (; bytes; value >>= 8)
		to[--bytes] = value;
}

static u64 total(const struct subnet_port *port, u8 counter)
{
	u8 unicast = counter == SUBNET_XMIT_PACKETS ? SUBNET_XMIT_UNICAST : SUBNET_RCV_UNICAST;

	if (counter < SUBNET_COUNTERS)
		return READ_ONCE(port->counters[counter]);
	return READ_ONCE(port->counters[unicast]) + READ_ONCE(port->counters[unicast + 1]);
}

static enum smp_status report(struct subnet_node *node, u8 *mad, const struct field *field)
{
	u8 *data = mad + DATA;
	struct subnet_port *port = subnet_port(node, data[PORT_SELECT]);
	u16 clear = mad[METHOD] == SMP_SET ? get16(data + COUNTER_SELECT) : 0;

	if (!port)
		return SMP_BAD_VALUE;
	memset(data + FIRST_COUNTER, 0, PMA_MAD_BYTES - DATA - FIRST_COUNTER);
	for (; field->bytes; field++) {
		u64 value = total(port, field->counter);

		if (clear >> field->select & 1)
			port->baselines[field->counter] = value;
		put(data + field->offset, value - port->baselines[field->counter], field->bytes);
	}
	return SMP_OK;
}

static enum smp_status describe_class(u8 *data)
{
	memset(data, 0, PMA_MAD_BYTES - DATA);
	data[0] = 1;
	data[1] = 1;
	put(data + 2, HAS_EXTENDED_WIDTH, 2);
	put(data + 4, CLASS_RESPONSE_TIME, 4);
	return SMP_OK;
}

/* Methods and statuses are those of every class. */
static enum smp_status run_counter_query(struct subnet_node *node, u8 *mad)
{
	u16 attribute = get16(mad + ATTRIBUTE);

	if (mad[CLASS] != PMA_CLASS)
		return SMP_BAD_ATTRIBUTE;
	if (mad[VERSION] != 1)
		return SMP_BAD_VERSION;
	if (attribute == CLASS_PORT_INFO && mad[METHOD] == SMP_GET)
		return describe_class(mad + DATA);
	if (attribute == PORT_COUNTERS || attribute == PORT_COUNTERS_EXTENDED)
		return report(node, mad, attribute == PORT_COUNTERS ? basic : extended);
	return SMP_BAD_ATTRIBUTE;
}

bool pma_answer(struct subnet_node *node, u8 *mad)
{
	if (mad[METHOD] != SMP_GET && mad[METHOD] != SMP_SET)
		return false;
	put(mad + STATUS, run_counter_query(node, mad), 2);
	mad[METHOD] = SMP_GET_RESPONSE;
	return true;
}

u16 pma_admit(struct subnet_port *port, u16 pkey, u32 qkey)
{
	int index = subnet_find_pkey(port, pkey);
	u16 *violations = index < 0 ? &port->pkey_violations : &port->qkey_violations;

	if (index >= 0 && qkey == PMA_QKEY)
		return port->pkeys[index];
	if (*violations != 0xffff)
		++*violations;
	return 0;
}
