// SPDX-License-Identifier: GPL-2.0
#include <linux/crc32c.h>
#include <linux/percpu.h>
#include <linux/sched/mm.h>

#include "outbox.h"
#include "siw.h"

#define LARGE_ORDER	get_order(SZ_32K)
/* A connection with less than this to send makes do with single pages. */
#define LARGE_FROM	SZ_2K
#define SPARES		16
#define GFP_OUTBOX	(__GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC)

/*
 * Large pages that TCP was given lately, oldest first. One that it has let go
 * is still in the cache, and need not be cleared as a new one would be.
 */
struct spare_pages {
	struct page *pages[SPARES];
	const struct mem_cgroup *payers[SPARES];	/* only compared */
	unsigned int get, put;
};

static DEFINE_PER_CPU(struct spare_pages, spare_pages);

static struct page *spare_take(const struct mem_cgroup *payer)
{
	struct spare_pages *spares;
	struct page *page = NULL;

	local_bh_disable();
	spares = this_cpu_ptr(&spare_pages);
	/* A page stays charged to the cgroup that it was made for. */
	while (spares->get != spares->put && spares->payers[spares->get % SPARES] != payer)
		put_page(spares->pages[spares->get++ % SPARES]);
	if (spares->get != spares->put && page_ref_count(spares->pages[spares->get % SPARES]) == 1)
		page = spares->pages[spares->get++ % SPARES];
	local_bh_enable();
	return page;
}

static void page_retire(const struct siw_outbox *out, struct page *page)
{
	struct spare_pages *spares;

	if (compound_order(page) != LARGE_ORDER) {
		put_page(page);
		return;
	}
	local_bh_disable();
	spares = this_cpu_ptr(&spare_pages);
	if (spares->put - spares->get == SPARES)
		put_page(spares->pages[spares->get++ % SPARES]);
	spares->payers[spares->put % SPARES] = out->payer;
	spares->pages[spares->put++ % SPARES] = page;
	local_bh_enable();
}

void siw_outbox_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct spare_pages *spares = per_cpu_ptr(&spare_pages, cpu);

		while (spares->get != spares->put)
			put_page(spares->pages[spares->get++ % SPARES]);
	}
}

static void aim_at_end(struct siw_outbox *out)
{
	const struct bio_vec *last = &out->pieces[out->count - 1];

	out->at = page_address(last->bv_page) + last->bv_offset + last->bv_len;
	out->room = page_size(last->bv_page) - last->bv_offset - last->bv_len;
}

/* A softirq or a worker may be doing the sending, so the current task is no guide. */
static struct page *page_new(const struct siw_outbox *out, gfp_t gfp, unsigned int order)
{
	struct mem_cgroup *usual = set_active_memcg(out->payer);
	struct page *page = alloc_pages(gfp | GFP_OUTBOX | (out->payer ? __GFP_ACCOUNT : 0), order);

	set_active_memcg(usual);
	return page;
}

static bool grow(struct siw_outbox *out, size_t wanted)
{
	struct page *page = NULL;

	if (WARN_ON_ONCE(out->count == SIW_OUTBOX_PIECES))
		return false;
	if (out->bytes + wanted >= LARGE_FROM)
		page = spare_take(out->payer) ?: page_new(out, GFP_NOWAIT, LARGE_ORDER);
	/* This may pass the cgroup's limit, as TCP's own buffers do, so that a stream goes on. */
	if (!page)
		page = page_new(out, GFP_ATOMIC, 0);
	if (!page)
		return false;
	out->pieces[out->count++] = (struct bio_vec) { .bv_page = page };
	aim_at_end(out);
	return true;
}

bool siw_outbox_add_piecewise(struct siw_outbox *out, const void *data, size_t len)
{
	while (len) {
		size_t part;

		if (unlikely(!out->room) && !grow(out, len))
			return false;
		part = min_t(size_t, len, out->room);
		loom_copy(out->at, data, part);
		if (out->summing)
			out->crc = crc32c(out->crc, out->at, part);
		siw_outbox_commit(out, part);
		data += part;
		len -= part;
	}
	return true;
}

/* Takes back all but the first @bytes. */
void siw_outbox_truncate(struct siw_outbox *out, u32 bytes)
{
	while (out->bytes > bytes) {
		struct bio_vec *last = &out->pieces[out->count - 1];
		u32 part = min(last->bv_len, out->bytes - bytes);

		last->bv_len -= part;
		out->bytes -= part;
		if (out->bytes > bytes) {
			page_retire(out, last->bv_page);
			out->count--;
		}
		aim_at_end(out);
	}
}

/* The last piece stays, even if it is empty, for the room in its page. */
static void consume(struct siw_outbox *out, u32 bytes)
{
	struct bio_vec *piece = out->pieces;

	out->bytes -= bytes;
	while (out->count > 1 && piece->bv_len <= bytes) {
		bytes -= piece->bv_len;
		page_retire(out, piece++->bv_page);
		out->count--;
	}
	piece->bv_offset += bytes;
	piece->bv_len -= bytes;
	if (piece != out->pieces)
		memmove(out->pieces, piece, out->count * sizeof(*piece));
}

int siw_outbox_send(struct siw_outbox *out, struct sock *sk, bool more)
{
	int sent = siw_tcp_send_pages(sk, out->pieces, out->count, out->bytes,
				      MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0));

	if (sent > 0)
		consume(out, sent);
	/*
	 * An idle connection keeps no large page. One that TCP holds up does, or
	 * each of its small batches would tie up a page of its own.
	 */
	if (!out->bytes && !more && PageCompound(out->pieces[0].bv_page) &&
	    sk->sk_wmem_queued < sent + SIW_BATCH_BYTES)
		siw_outbox_free(out);
	return sent == -EAGAIN ? 0 : sent;
}

void siw_outbox_free(struct siw_outbox *out)
{
	while (out->count)
		page_retire(out, out->pieces[--out->count].bv_page);
	out->bytes = 0;
	out->room = 0;
}
