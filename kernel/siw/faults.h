/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOM_SIW_FAULTS_H
#define LOOM_SIW_FAULTS_H

#include "siw.h"

extern const struct loom_fault_ops siw_fault_ops;
extern struct device_attribute dev_attr_fault_port_down;

#endif
