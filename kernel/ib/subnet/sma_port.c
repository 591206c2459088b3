// SPDX-License-Identifier: GPL-2.0
/* PortInfo, the attribute through which a subnet manager brings a port up. */
#include "smp.h"

#define RESPONSE_TIME	16	/* 4.096 us << 16, about a quarter of a second */
#define ALL_WIDTHS	0xff
#define ALL_SPEEDS	0xf
#define SLOW_SPEEDS	(SUBNET_SDR | SUBNET_DDR | SUBNET_QDR)
#define NO_FAST_SPEEDS	30

static u8 pair(u8 high, u8 low)
{
	return high << 4 | low;
}

static u8 high(u8 both)
{
	return both >> 4;
}

static u8 low(u8 both)
{
	return both & 0xf;
}

static bool is_end_port(const struct subnet_port *port)
{
	return !port->node->is_switch || !port->number;
}

void sma_get_port_info(const struct subnet_port *port, const struct subnet_port *arrival,
		       struct smp_port_info *info)
{
	*info = (struct smp_port_info){
		.mkey = cpu_to_be64(port->mkey),
		.prefix = cpu_to_be64(port->prefix),
		.lid = cpu_to_be16(port->lid),
		.sm_lid = cpu_to_be16(port->sm_lid),
		.capabilities = cpu_to_be32(port->capabilities),
		.mkey_lease = cpu_to_be16(port->mkey_lease),
		.arrival_port = arrival->number,
		.widths_enabled = port->widths,
		.widths_supported = port->widths_supported,
		.width = port->width,
		.speeds_supported_and_state = pair(port->speeds_supported & SLOW_SPEEDS, port->state),
		.phys_and_down_default = pair(subnet_phys_state(port), port->down_default),
		.protection_and_lmc = port->mkey_protection << 6 | port->lmc,
		.speed_and_speeds_enabled = pair(port->speed & SLOW_SPEEDS ?: SUBNET_QDR,
						 port->speeds & SLOW_SPEEDS),
		.mtu_and_sm_sl = pair(port->mtu, port->sm_sl),
		.vl_cap_and_init_type = pair(SUBNET_EIGHT_LANES, 0),
		.vl_arbitration_caps = { SUBNET_ARBITER_ENTRIES, SUBNET_ARBITER_ENTRIES },
		.vl_high_limit = port->vl_high_limit,
		.init_reply_and_mtu_cap = pair(0, SUBNET_MTU_4096),
		.stall_and_life = port->stall_and_life,
		.vls_and_enforcement = pair(port->lanes, port->enforcement),
		.mkey_violations = cpu_to_be16(port->mkey_violations),
		.pkey_violations = cpu_to_be16(port->pkey_violations),
		.qkey_violations = cpu_to_be16(port->qkey_violations),
		.guid_cap = is_end_port(port) ? SUBNET_GUIDS : 0,
		.reregister_and_timeout = port->subnet_timeout,
		.response_time = is_end_port(port) ? RESPONSE_TIME : 0,
		.error_thresholds = port->error_thresholds,
		.more_capabilities = cpu_to_be16(port->more_capabilities),
		.fast_speed_and_supported = pair(high(port->speed), high(port->speeds_supported)),
		.fast_speeds_enabled = high(port->speeds),
	};
}

/* In each of these fields 0 means "no change". */
static bool link_is_valid(const struct subnet_port *port, const struct smp_port_info *info)
{
	u8 state = low(info->speeds_supported_and_state), phys = high(info->phys_and_down_default);
	u8 speeds = low(info->speed_and_speeds_enabled), fast = info->fast_speeds_enabled & 0x1f;

	if ((info->widths_enabled != ALL_WIDTHS && info->widths_enabled & ~port->widths_supported) ||
	    (speeds != ALL_SPEEDS && speeds & ~(port->speeds_supported & SLOW_SPEEDS)) ||
	    (fast < NO_FAST_SPEEDS && fast & ~high(port->speeds_supported)) ||
	    high(info->vls_and_enforcement) > SUBNET_EIGHT_LANES ||
	    high(info->mtu_and_sm_sl) > SUBNET_MTU_4096 || phys > SUBNET_DISABLED ||
	    low(info->phys_and_down_default) > SUBNET_POLLING)
		return false;
	if (!state || state == SUBNET_DOWN)
		return true;
	/* A link reaches Init by itself. A manager takes it on from there, a step at a time. */
	return (state == SUBNET_ARMED || state == SUBNET_ACTIVE) && !phys &&
	       (port->state == state || port->state == state - 1);
}

static void set_speeds(struct subnet_port *port, const struct smp_port_info *info)
{
	u8 slow = info->speed_and_speeds_enabled & SLOW_SPEEDS ?: port->speeds & SLOW_SPEEDS;
	u8 fast = info->fast_speeds_enabled & 0x1f ?: high(port->speeds);

	port->speeds = pair(fast == NO_FAST_SPEEDS ? 0 : low(fast),
			    slow | (port->speeds & SUBNET_FDR10)) & port->speeds_supported;
}

static void set_link(struct subnet *net, struct subnet_port *port, const struct smp_port_info *info)
{
	u8 state = low(info->speeds_supported_and_state), phys = high(info->phys_and_down_default);

	port->widths = info->widths_enabled & port->widths_supported ?: port->widths;
	set_speeds(port, info);
	subnet_mark_changed(net, port);
	port->lanes = high(info->vls_and_enforcement) ?: port->lanes;
	if (port->node->tables.can_enforce)
		port->enforcement = info->vls_and_enforcement &
				    (SUBNET_ENFORCE_IN | SUBNET_ENFORCE_OUT);
	port->down_default = low(info->phys_and_down_default) ?: port->down_default;
	WRITE_ONCE(port->mtu, high(info->mtu_and_sm_sl) ?: port->mtu);
	port->vl_high_limit = info->vl_high_limit;
	port->stall_and_life = info->stall_and_life;
	port->error_thresholds = info->error_thresholds;

	if (phys)
		port->disabled = phys == SUBNET_DISABLED;
	if (phys || state == SUBNET_DOWN)
		subnet_retrain(net, port);
	else if (state)
		subnet_set_state(net, port, state);
}

static void set_addresses(struct subnet *net, struct subnet_port *port,
			  const struct smp_port_info *info)
{
	u16 lid = be16_to_cpu(info->lid), sm_lid = be16_to_cpu(info->sm_lid);
	u8 lmc = port->node->is_switch ? 0 : info->protection_and_lmc & 7;
	u8 sm_sl = low(info->mtu_and_sm_sl);
	u64 prefix = be64_to_cpu(info->prefix);

	if (lid != port->lid || lmc != port->lmc)
		subnet_raise(net, port, SUBNET_EVENT_LID);
	if (prefix != port->prefix)
		subnet_raise(net, port, SUBNET_EVENT_GID);
	if (sm_lid != port->sm_lid || sm_sl != port->sm_sl)
		subnet_raise(net, port, SUBNET_EVENT_SM);
	if (info->reregister_and_timeout & SMP_REREGISTER)
		subnet_raise(net, port, SUBNET_EVENT_REREGISTER);

	WRITE_ONCE(port->lid, lid);
	WRITE_ONCE(port->lmc, lmc);
	WRITE_ONCE(port->prefix, prefix);
	port->sm_lid = sm_lid;
	port->sm_sl = sm_sl;
	port->subnet_timeout = info->reregister_and_timeout & 0x1f;
}

static void set_keys(struct subnet_port *port, const struct smp_port_info *info)
{
	port->mkey = be64_to_cpu(info->mkey);
	port->mkey_lease = be16_to_cpu(info->mkey_lease);
	port->mkey_protection = info->protection_and_lmc >> 6;

	/* The counters can only be cleared. */
	if (!info->mkey_violations)
		port->mkey_violations = 0;
	if (!info->pkey_violations)
		port->pkey_violations = 0;
	if (!info->qkey_violations)
		port->qkey_violations = 0;
}

/* One bad field refuses the whole Set. */
enum smp_status sma_set_port_info(struct subnet *net, struct subnet_port *port,
				  const struct smp_port_info *info)
{
	if (port->number && !link_is_valid(port, info))
		return SMP_BAD_VALUE;
	if (is_end_port(port)) {
		if (be16_to_cpu(info->lid) >= SUBNET_FIRST_MLID ||
		    be16_to_cpu(info->sm_lid) >= SUBNET_FIRST_MLID)
			return SMP_BAD_VALUE;
		set_addresses(net, port, info);
		set_keys(port, info);
	}
	if (port->number)
		set_link(net, port, info);
	return SMP_OK;
}
