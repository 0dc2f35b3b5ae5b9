#include "databake/base/ordered_queue.h"

#include <pthread.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"

#define PLACES 512

struct worker_pool {
	struct pool *pool;
};

struct place {
	struct ordered_queue *queue;
	void *item;
	size_t bytes;
	bool done;
};

struct ordered_queue {
	struct worker_pool *workers;
	const struct ordered_queue_ops *ops;
	void *context;
	size_t budget, held;
	struct place places[PLACES]; /* a ring, from `head` up to `tail` */
	size_t head, tail;
	pthread_mutex_t lock;
	pthread_cond_t finished;
};

static bool work_on(void *context, void *item, struct error *err)
{
	struct place *place = item;
	struct ordered_queue *queue = place->queue;

	(void)context;
	(void)err;
	queue->ops->work(queue->context, place->item);
	pthread_mutex_lock(&queue->lock);
	place->done = true;
	pthread_cond_signal(&queue->finished);
	pthread_mutex_unlock(&queue->lock);
	return true;
}

struct worker_pool *worker_pool_start(unsigned threads)
{
	struct worker_pool *workers = NEW(struct worker_pool);

	workers->pool = pool_start(threads, work_on, NULL);
	return workers;
}

void worker_pool_stop(struct worker_pool *workers)
{
	struct error ignored;

	if (workers)
		pool_finish(workers->pool, &ignored);
	free(workers);
}

struct ordered_queue *ordered_queue_open(struct worker_pool *workers, size_t budget,
					 const struct ordered_queue_ops *ops, void *context)
{
	struct ordered_queue *queue = NEW(struct ordered_queue);

	queue->workers = workers;
	queue->ops = ops;
	queue->context = context;
	queue->budget = budget;
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->finished, NULL);
	return queue;
}

static bool head_is_done(struct ordered_queue *queue, bool wait)
{
	const struct place *place = &queue->places[queue->head % PLACES];
	bool done;

	pthread_mutex_lock(&queue->lock);
	while (wait && !place->done)
		pthread_cond_wait(&queue->finished, &queue->lock);
	done = place->done;
	pthread_mutex_unlock(&queue->lock);
	return done;
}

/* With no `err`, the result is dropped. */
static bool take_head(struct ordered_queue *queue, struct error *err)
{
	struct place place;
	bool ok;

	head_is_done(queue, true);
	place = queue->places[queue->head++ % PLACES];
	queue->held -= place.bytes;
	ok = !err || (cancel_check(err) && queue->ops->take(queue->context, place.item, err));
	queue->ops->release(queue->context, place.item);
	return ok;
}

bool ordered_queue_submit(struct ordered_queue *queue, void *item, size_t bytes, bool needs_work, struct error *err)
{
	struct place *place;

	while (queue->head < queue->tail && (queue->tail - queue->head == PLACES ||
					     queue->held + bytes > queue->budget || head_is_done(queue, false))) {
		if (!take_head(queue, err)) {
			queue->ops->release(queue->context, item);
			return false;
		}
	}
	place = &queue->places[queue->tail++ % PLACES];
	*place = (struct place){ queue, item, bytes, !needs_work };
	queue->held += bytes;
	return !needs_work || pool_submit(queue->workers->pool, place) || work_on(NULL, place, err);
}

bool ordered_queue_drain(struct ordered_queue *queue, struct error *err)
{
	while (queue->head < queue->tail)
		if (!take_head(queue, err))
			return false;
	return true;
}

void ordered_queue_close(struct ordered_queue *queue)
{
	if (!queue)
		return;
	ordered_queue_drain(queue, NULL);
	pthread_mutex_destroy(&queue->lock);
	pthread_cond_destroy(&queue->finished);
	free(queue);
}
