// SPDX-License-Identifier: GPL-2.0
/*
 * The controls for cables and HCAs, in /sys/kernel/config/loom_ib:
 *
 *   loomibN/present		0 takes the HCA out, 1 puts it back
 *   loomibN/portM/cable	0 pulls the cable, 1 plugs it in
 */
#include <linux/configfs.h>
#include <linux/module.h>

#include "configfs.h"
#include "verbs/device.h"

struct port_folder {
	struct config_group group;
	struct subnet_port *port;
};

struct hca_folder {
	struct config_group group;
	struct loomib_hca *hca;
	struct port_folder ports[SUBNET_MAX_HCA_PORTS];
};

static struct hca_folder folders[SUBNET_MAX_HCAS];

/* Serialises adding and removing HCAs. */
static DEFINE_MUTEX(presence_mutex);

static struct subnet_port *port_of(struct config_item *item)
{
	return container_of(to_config_group(item), struct port_folder, group)->port;
}

static struct loomib_hca *hca_of(struct config_item *item)
{
	return container_of(to_config_group(item), struct hca_folder, group)->hca;
}

static ssize_t port_cable_show(struct config_item *item, char *page)
{
	return sysfs_emit(page, "%d\n", !READ_ONCE(port_of(item)->unplugged));
}

static ssize_t port_cable_store(struct config_item *item, const char *text, size_t len)
{
	unsigned long flags;
	bool in;

	if (kstrtobool(text, &in))
		return -EINVAL;
	flags = loomib_subnet_lock();
	subnet_plug(&loomib_subnet.net, port_of(item), in);
	loomib_subnet_unlock(flags);
	return len;
}

static ssize_t hca_present_show(struct config_item *item, char *page)
{
	return sysfs_emit(page, "%d\n", !!READ_ONCE(hca_of(item)->ibdev));
}

static ssize_t hca_present_store(struct config_item *item, const char *text, size_t len)
{
	bool present;
	int err = 0;

	if (kstrtobool(text, &present))
		return -EINVAL;
	mutex_lock(&presence_mutex);
	if (present)
		err = loomib_hca_add(hca_of(item));
	else
		loomib_hca_remove(hca_of(item));
	mutex_unlock(&presence_mutex);
	return err ?: len;
}

CONFIGFS_ATTR(port_, cable);
CONFIGFS_ATTR(hca_, present);

static struct configfs_attribute *port_attributes[] = { &port_attr_cable, NULL };
static struct configfs_attribute *hca_attributes[] = { &hca_attr_present, NULL };

static const struct config_item_type port_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = port_attributes,
};

static const struct config_item_type hca_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = hca_attributes,
};

static const struct config_item_type root_type = { .ct_owner = THIS_MODULE };

static struct configfs_subsystem subsystem;

static void add_folder(struct config_group *group, struct config_group *parent, const char *stem,
		       unsigned int number, const struct config_item_type *type)
{
	char name[CONFIGFS_ITEM_NAME_LEN];

	/* A name this short lives inside the item, so there is nothing to free. */
	snprintf(name, sizeof(name), "%s%u", stem, number);
	config_group_init_type_name(group, name, type);
	configfs_add_default_group(group, parent);
}

int loomib_configfs_init(void)
{
	unsigned int i, j;

	config_group_init_type_name(&subsystem.su_group, KBUILD_MODNAME, &root_type);
	mutex_init(&subsystem.su_mutex);
	for (i = 0; i < loomib_subnet.hca_count; i++) {
		struct hca_folder *folder = &folders[i];

		folder->hca = &loomib_hcas[i];
		add_folder(&folder->group, &subsystem.su_group, "loomib", i, &hca_type);
		for (j = 0; j < folder->hca->adapter->node->port_count; j++) {
			folder->ports[j].port = &folder->hca->adapter->node->ports[j];
			add_folder(&folder->ports[j].group, &folder->group, "port", j + 1,
				   &port_type);
		}
	}
	return configfs_register_subsystem(&subsystem);
}

void loomib_configfs_exit(void)
{
	configfs_unregister_subsystem(&subsystem);
}
