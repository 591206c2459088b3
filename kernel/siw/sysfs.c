// SPDX-License-Identifier: GPL-2.0
/* A link's files in /sys/class/infiniband/<link>: its settings, and the fault controls. */
#include "faults.h"
#include "sysfs.h"

struct setting {
	struct device_attribute attr;
	u32 initial, min, max;
};

static struct setting settings[SIW_SETTINGS];

static enum siw_setting index_of(struct device_attribute *attr)
{
	return container_of(attr, struct setting, attr) - settings;
}

static ssize_t setting_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct siw_device *dev = siw_device_of(device);

	return sysfs_emit(buf, "%u\n", siw_setting(dev, index_of(attr)));
}

static ssize_t setting_store(struct device *device, struct device_attribute *attr, const char *buf,
			     size_t len)
{
	struct siw_device *dev = siw_device_of(device);
	enum siw_setting which = index_of(attr);
	u32 value;

	if (kstrtou32(buf, 10, &value) || value < settings[which].min ||
	    value > settings[which].max)
		return -EINVAL;
	WRITE_ONCE(dev->settings[which], value);
	return len;
}

#define SETTING(name, initial, min, max) \
	{ __ATTR(name, 0644, setting_show, setting_store), initial, min, max }

static struct setting settings[SIW_SETTINGS] = {
	[SIW_SET_CRC]			= SETTING(crc, 0, 0, 1),
	[SIW_SET_LARGE_FPDUS]		= SETTING(large_fpdus, 1, 0, 1),
	[SIW_SET_MPA_VERSION]		= SETTING(mpa_version, 2, 1, 2),
	[SIW_SET_PEER_TO_PEER]		= SETTING(peer_to_peer, 0, 0, 1),
	[SIW_SET_RECV_WAIT_MS]		= SETTING(recv_wait_ms, 0, 0, 60000),
	[SIW_SET_HANDSHAKE_TIMEOUT_MS]	= SETTING(handshake_timeout_ms, 20000, 10, 600000),
	[SIW_SET_MAX_HANDSHAKES]	= SETTING(max_handshakes, 1024, 1, 65536),
	[SIW_SET_MAX_CLOSING]		= SETTING(max_closing, 4096, 1, 65536),
};

static struct attribute *siw_attrs[] = {
	&settings[SIW_SET_CRC].attr.attr,
	&settings[SIW_SET_LARGE_FPDUS].attr.attr,
	&settings[SIW_SET_MPA_VERSION].attr.attr,
	&settings[SIW_SET_PEER_TO_PEER].attr.attr,
	&settings[SIW_SET_RECV_WAIT_MS].attr.attr,
	&settings[SIW_SET_HANDSHAKE_TIMEOUT_MS].attr.attr,
	&settings[SIW_SET_MAX_HANDSHAKES].attr.attr,
	&settings[SIW_SET_MAX_CLOSING].attr.attr,
	&dev_attr_fault_fail_wr.attr,
	&dev_attr_fault_cut_qp.attr,
	&dev_attr_fault_stall_qp.attr,
	&dev_attr_fault_port_down.attr,
	NULL
};

const struct attribute_group siw_sysfs_group = { .attrs = siw_attrs };

void siw_settings_init(struct siw_device *dev)
{
	int i;

	for (i = 0; i < SIW_SETTINGS; i++)
		dev->settings[i] = settings[i].initial;
}
