/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LOOMIB_CONFIGFS_H
#define LOOMIB_CONFIGFS_H

int loomib_configfs_init(void);
void loomib_configfs_exit(void);

#endif
