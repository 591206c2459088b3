// SPDX-License-Identifier: GPL-2.0
/* /dev/infiniband/loom_cm. */
#include <linux/fs.h>
#include <linux/module.h>

#include "chardev.h"
#include "file.h"
#include "ioctl.h"

static const struct file_operations lcm_file_operations = {
	.owner = THIS_MODULE,
	.open = lcm_file_open,
	.release = lcm_file_release,
	.read = lcm_file_read,
	.poll = lcm_file_poll,
	.unlocked_ioctl = lcm_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

struct miscdevice lcm_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "loom_cm",
	.nodename = "infiniband/loom_cm",
	.mode = 0666,
	.fops = &lcm_file_operations,
};
