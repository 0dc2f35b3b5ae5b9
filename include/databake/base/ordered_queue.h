/*
 * An ordered queue runs its items on several threads, but hands their results over in the order of submission, so that
 * output does not depend on timing. It owns an item until it has called release() on it.
 */
#pragma once

#include "databake/base/memory.h"

/* A set of worker threads. Any number of queues may share it, and it must outlive them. */
struct worker_pool;
struct worker_pool *worker_pool_start(unsigned threads);
void worker_pool_stop(struct worker_pool *workers);
DEFINE_AUTO(worker_pool, worker_pool_stop)

struct ordered_queue_ops {
	/* Called on a worker thread, in parallel with other items. */
	void (*work)(void *context, void *item);
	/* Called on the thread that uses the queue, in the order of submission. */
	bool (*take)(void *context, void *item, struct error *err);
	/* Called on that thread after take(), or instead of it on cancellation, a failed submit, or close. */
	void (*release)(void *context, void *item);
};

/* A queue holds items of up to `budget` bytes in all, or one larger item. Only one thread may use it at a time. */
struct ordered_queue;
struct ordered_queue *ordered_queue_open(struct worker_pool *workers, size_t budget,
					 const struct ordered_queue_ops *ops, void *context);
/*
 * Takes the item. If the queue is full, it first hands earlier results to take(), whose failure it returns. Without
 * `needs_work` the item skips work(), and only keeps its place in the order.
 */
bool ordered_queue_submit(struct ordered_queue *queue, void *item, size_t bytes, bool needs_work, struct error *err);
/* Takes every result. More may be submitted afterwards. */
bool ordered_queue_drain(struct ordered_queue *queue, struct error *err);
/* Waits for all submitted work, and releases the remaining items without take(). */
void ordered_queue_close(struct ordered_queue *queue);
DEFINE_AUTO(ordered_queue, ordered_queue_close)
