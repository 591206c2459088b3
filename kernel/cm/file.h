/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The character device, a consumer of the table like any other.
 *
 * Lock order: lcm_file.reading, lcm_file.lock. Callbacks never take the first,
 * so a reader that stalls in a page fault does not stall the CM.
 */
#ifndef LOOM_CM_FILE_H
#define LOOM_CM_FILE_H

#include <linux/fs.h>
#include <loom/cm.h>

#define LCM_MAX_IDS 65536
#define LCM_MAX_BACKLOG 4096
#define LCM_MAX_UNREAD 16

struct lcm_file {
	struct net *net;
	wait_queue_head_t readable;
	struct mutex reading;	/* held to take reports off the queue */
	struct mutex lock;	/* guards the rest, and the handles' lists and counts */
	struct xarray handles;
	u32 next_number;
	unsigned int count;
	struct list_head reports;
};

struct lcm_handle {
	struct lcm_file *file;
	struct loom_cm_id *id;
	u32 number;
	u64 context;
	refcount_t users;	/* the file's table, and calls under way */
	struct completion unused;

	struct list_head reports;
	unsigned int unread;

	/* Until its request is read, a new id is hidden and belongs to its listener. */
	struct lcm_handle *listener;
	struct list_head sibling;
	bool orphan;		/* the listener went first: nobody hears of this id */
	struct list_head requests;
	unsigned int waiting;

	struct mutex listening;	/* guards backlog, and is held across listen() */
	unsigned int backlog;
};

int lcm_handle_create(struct lcm_file *file, u64 context);
struct lcm_handle *lcm_handle_get(struct lcm_file *file, u32 number);
void lcm_handle_put(struct lcm_handle *handle);
int lcm_handle_destroy(struct lcm_file *file, u32 number);
ssize_t lcm_file_read(struct file *filp, char __user *buffer, size_t room, loff_t *offset);
__poll_t lcm_file_poll(struct file *filp, struct poll_table_struct *wait);
int lcm_file_open(struct inode *inode, struct file *filp);
int lcm_file_release(struct inode *inode, struct file *filp);

#endif
