// SPDX-License-Identifier: GPL-2.0
/* An open file: its ids, and the queue of their events. */
#include <linux/nsproxy.h>
#include <linux/poll.h>
#include <net/net_namespace.h>
#include <rdma/ib_cm.h>

#include "api.h"
#include "file.h"

struct lcm_report {
	struct list_head file_node, handle_node;
	struct lcm_handle *handle;
	struct loom_cm_report out;
};

static struct lcm_handle *lcm_handle_alloc(struct lcm_file *file)
{
	struct lcm_handle *handle = kzalloc(sizeof(*handle), GFP_KERNEL_ACCOUNT);

	if (!handle)
		return NULL;
	handle->file = file;
	refcount_set(&handle->users, 1);
	init_completion(&handle->unused);
	mutex_init(&handle->listening);
	INIT_LIST_HEAD(&handle->reports);
	INIT_LIST_HEAD(&handle->requests);
	return handle;
}

/* Numbers go round, so that a stale one does not soon name another id. */
static int lcm_handle_publish(struct lcm_handle *handle)
{
	struct lcm_file *file = handle->file;
	int ret;

	lockdep_assert_held(&file->lock);
	if (file->count >= LCM_MAX_IDS)
		return -EMFILE;
	ret = xa_alloc_cyclic(&file->handles, &handle->number, handle, xa_limit_31b,
			      &file->next_number, GFP_KERNEL_ACCOUNT);
	if (ret < 0)
		return ret;
	file->count++;
	return 0;
}

static void lcm_report_queue(struct lcm_handle *handle, struct lcm_report *report,
			     const struct loom_cm_event *event)
{
	lockdep_assert_held(&handle->file->lock);
	if (handle->orphan) {
		kfree(report);
		return;
	}
	report->handle = handle;
	report->out.id = handle->number;
	report->out.event = *event;
	list_add_tail(&report->file_node, &handle->file->reports);
	list_add_tail(&report->handle_node, &handle->reports);
	handle->unread++;
	wake_up_interruptible(&handle->file->readable);
}

static void lcm_report_free(struct lcm_report *report)
{
	report->handle->unread--;
	list_del(&report->file_node);
	list_del(&report->handle_node);
	kfree(report);
}

static bool lcm_file_take_request(struct lcm_handle *listener, struct loom_cm_id *id,
				  const struct loom_cm_event *event)
{
	struct lcm_report *report = kzalloc(sizeof(*report), GFP_KERNEL_ACCOUNT);
	struct lcm_file *file = listener->file;
	struct lcm_handle *handle = lcm_handle_alloc(file);
	unsigned int backlog;
	bool taken;

	mutex_lock(&listener->listening);
	backlog = listener->backlog;
	mutex_unlock(&listener->listening);

	mutex_lock(&file->lock);
	taken = report && handle && listener->waiting < backlog && !lcm_handle_publish(handle);
	if (taken) {
		id->context = handle;
		handle->id = id;
		handle->context = listener->context;
		handle->listener = listener;
		list_add_tail(&handle->sibling, &listener->requests);
		listener->waiting++;
		report->out.listener = listener->number;
		lcm_report_queue(handle, report, event);
	} else {
		kfree(handle);
		kfree(report);
	}
	mutex_unlock(&file->lock);
	return taken;
}

static void lcm_file_refuse(struct loom_cm_id *id, const struct loom_cm_event *event)
{
	static const struct loom_cm_rej rej = { .reason = IB_CM_REJ_NO_RESOURCES };
	static const struct loom_cm_sidr_rep rep = { .status = IB_SIDR_NO_QP };

	if (event->type == LOOM_CM_REQ_RECEIVED)
		lcm_api.send_rej(id, &rej, NULL, 0);
	else
		lcm_api.send_sidr_rep(id, &rep, NULL, 0);
	lcm_api.destroy_id(id);
}

static void lcm_file_callback(struct loom_cm_id *id, const struct loom_cm_event *event)
{
	struct lcm_handle *handle = id->context;
	struct lcm_report *report;

	if (id->listener) {
		if (!lcm_file_take_request(handle, id, event))
			lcm_file_refuse(id, event);
		return;
	}
	/* A lost event would leave the program waiting for ever, and an id has few. */
	report = kzalloc(sizeof(*report), GFP_KERNEL_ACCOUNT | __GFP_NOFAIL);
	mutex_lock(&handle->file->lock);
	lcm_report_queue(handle, report, event);
	mutex_unlock(&handle->file->lock);
}

/* Returns the id's number, or an error. */
int lcm_handle_create(struct lcm_file *file, u64 context)
{
	struct lcm_handle *handle = lcm_handle_alloc(file);
	int ret;

	if (!handle)
		return -ENOMEM;
	handle->context = context;
	handle->id = lcm_api.create_id(file->net, lcm_file_callback, handle);
	ret = PTR_ERR_OR_ZERO(handle->id);
	if (ret)
		goto free;

	mutex_lock(&file->lock);
	ret = lcm_handle_publish(handle) ?: handle->number;
	mutex_unlock(&file->lock);
	if (ret > 0)
		return ret;
	lcm_api.destroy_id(handle->id);
free:
	kfree(handle);
	return ret;
}

static struct lcm_handle *lcm_handle_find(struct lcm_file *file, u32 number)
{
	struct lcm_handle *handle = xa_load(&file->handles, number);

	lockdep_assert_held(&file->lock);
	return handle && !handle->listener ? handle : NULL;
}

struct lcm_handle *lcm_handle_get(struct lcm_file *file, u32 number)
{
	struct lcm_handle *handle;

	mutex_lock(&file->lock);
	handle = lcm_handle_find(file, number);
	if (handle)
		refcount_inc(&handle->users);
	mutex_unlock(&file->lock);
	return handle;
}

void lcm_handle_put(struct lcm_handle *handle)
{
	if (refcount_dec_and_test(&handle->users))
		complete(&handle->unused);
}

/* Destroys the id of a handle that is out of the table, and drops its unread events. */
static void lcm_handle_end(struct lcm_handle *handle)
{
	struct lcm_file *file = handle->file;
	struct lcm_report *report, *next;
	struct lcm_handle *request;

	lcm_handle_put(handle);
	wait_for_completion(&handle->unused);
	/* No call is under way; after this no callback adds a report or a request... */
	lcm_api.destroy_id(handle->id);

	mutex_lock(&file->reading);
	mutex_lock(&file->lock);
	list_for_each_entry_safe(report, next, &handle->reports, handle_node)
		lcm_report_free(report);
	/* ...and after this no reader can claim one of its requests. */
	list_for_each_entry(request, &handle->requests, sibling) {
		xa_erase(&file->handles, request->number);
		request->orphan = true;
		list_for_each_entry_safe(report, next, &request->reports, handle_node)
			lcm_report_free(report);
	}
	file->count--;
	mutex_unlock(&file->lock);
	mutex_unlock(&file->reading);
}

int lcm_handle_destroy(struct lcm_file *file, u32 number)
{
	struct lcm_handle *handle, *request, *next;

	mutex_lock(&file->lock);
	handle = lcm_handle_find(file, number);
	if (handle)
		xa_erase(&file->handles, number);
	mutex_unlock(&file->lock);
	if (!handle)
		return -ENOENT;

	lcm_handle_end(handle);
	list_for_each_entry_safe(request, next, &handle->requests, sibling) {
		lcm_handle_end(request);
		kfree(request);
	}
	kfree(handle);
	return 0;
}

/* Copies out the oldest report, which stays queued if that fails. */
static int lcm_file_read_one(struct lcm_file *file, char __user *buffer)
{
	struct lcm_report *report;
	struct lcm_handle *handle;

	lockdep_assert_held(&file->reading);
	mutex_lock(&file->lock);
	report = list_first_entry_or_null(&file->reports, struct lcm_report, file_node);
	if (report)
		report->out.context = report->handle->context;
	mutex_unlock(&file->lock);
	if (!report)
		return -EAGAIN;
	if (copy_to_user(buffer, &report->out, sizeof(report->out)))
		return -EFAULT;

	mutex_lock(&file->lock);
	handle = report->handle;
	if (handle->listener) {
		handle->listener->waiting--;
		handle->listener = NULL;
		list_del(&handle->sibling);
	}
	lcm_report_free(report);
	mutex_unlock(&file->lock);
	return 0;
}

ssize_t lcm_file_read(struct file *filp, char __user *buffer, size_t room, loff_t *offset)
{
	const size_t size = sizeof(struct loom_cm_report);
	struct lcm_file *file = filp->private_data;
	size_t done = 0;
	int ret;

	if (room < size)
		return -EINVAL;
	for (;;) {
		if (mutex_lock_interruptible(&file->reading))
			return -ERESTARTSYS;
		do {
			ret = lcm_file_read_one(file, buffer + done);
			if (!ret)
				done += size;
		} while (!ret && room - done >= size);
		mutex_unlock(&file->reading);

		if (done)
			return done;
		if (ret != -EAGAIN || (filp->f_flags & O_NONBLOCK))
			return ret;
		if (wait_event_interruptible(file->readable, !list_empty(&file->reports)))
			return -ERESTARTSYS;
	}
}

__poll_t lcm_file_poll(struct file *filp, struct poll_table_struct *wait)
{
	struct lcm_file *file = filp->private_data;

	poll_wait(filp, &file->readable, wait);
	return list_empty(&file->reports) ? 0 : EPOLLIN | EPOLLRDNORM;
}

int lcm_file_open(struct inode *inode, struct file *filp)
{
	struct lcm_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file)
		return -ENOMEM;
	file->net = get_net(current->nsproxy->net_ns);
	init_waitqueue_head(&file->readable);
	mutex_init(&file->reading);
	mutex_init(&file->lock);
	xa_init_flags(&file->handles, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&file->reports);
	filp->private_data = file;
	return stream_open(inode, filp);
}

int lcm_file_release(struct inode *inode, struct file *filp)
{
	struct lcm_file *file = filp->private_data;
	struct lcm_handle *handle;
	unsigned long number;

	/* Requests that arrive meanwhile stay unread, and so go with their listeners. */
	xa_for_each(&file->handles, number, handle) {
		lcm_handle_destroy(file, number);
		cond_resched();
	}
	WARN_ON(file->count);
	xa_destroy(&file->handles);
	put_net(file->net);
	kfree(file);
	return 0;
}
