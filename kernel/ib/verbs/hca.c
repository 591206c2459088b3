// SPDX-License-Identifier: GPL-2.0
/* The slots for the HCAs, and how the layers below find what belongs to a device. */
#include "hca.h"

struct loomib_hca loomib_hcas[SUBNET_MAX_HCAS];

struct loom_mr_table *loom_mr_table_of(struct ib_device *ibdev)
{
	return &loomib_adapter_of(ibdev)->regions;
}

struct loom_fault *loom_fault_of(struct ib_device *ibdev)
{
	return &loomib_adapter_of(ibdev)->fault;
}

void loomib_hca_port_event(const struct subnet_port *port, enum ib_event_type type)
{
	const struct ib_event event = {
		.device = loomib_hcas[port->node->index].ibdev,
		.element.port_num = port->number,
		.event = type,
	};

	if (event.device)
		ib_dispatch_event(&event);
}

void loomib_hcas_init(void)
{
	unsigned int i;

	for (i = 0; i < loomib_subnet.hca_count; i++) {
		loomib_hcas[i].adapter = &loomib_adapters[i];
		memcpy(loomib_hcas[i].description, loomib_subnet.hcas[i].description,
		       SUBNET_DESC_SIZE);
		xa_init_flags(&loomib_hcas[i].handles, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	}
}

void loomib_hcas_exit(void)
{
	unsigned int i;

	for (i = 0; i < loomib_subnet.hca_count; i++)
		xa_destroy(&loomib_hcas[i].handles);
}
