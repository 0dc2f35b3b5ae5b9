#include "databake/base/pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdint.h>

#include "databake/base/cancel.h"
#include "databake/base/memory.h"

struct pool {
	pool_task *task;
	void *context;
	pthread_mutex_t lock;
	pthread_cond_t work, quiet;
	struct {
		void **items;
		size_t count, capacity;
	} queue;
	size_t next, running;
	pthread_t *threads;
	unsigned thread_count, thread_limit;
	bool closing, failed;
	struct error error;
};

/* A task that was only told to stop must not hide the failure that stopped it. */
static void note_failure(struct pool *pool, const struct error *err)
{
	if (!pool->failed || (pool->error.kind == ERROR_CANCELLED && err->kind != ERROR_CANCELLED))
		pool->error = *err;
	pool->failed = true;
	pool->next = pool->queue.count = 0;
}

static void run_next(struct pool *pool)
{
	void *item = pool->queue.items[pool->next++];
	struct error err;
	bool ok;

	if (pool->next == pool->queue.count)
		pool->next = pool->queue.count = 0;
	pool->running++;
	pthread_mutex_unlock(&pool->lock);
	ok = pool->task(pool->context, item, &err);
	pthread_mutex_lock(&pool->lock);
	if (!ok)
		note_failure(pool, &err);
	if (!--pool->running && !pool->queue.count)
		pthread_cond_signal(&pool->quiet);
}

static void *work(void *argument)
{
	struct pool *pool = argument;

	pthread_mutex_lock(&pool->lock);
	while (!pool->closing) {
		if (pool->queue.count)
			run_next(pool);
		else
			pthread_cond_wait(&pool->work, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

struct pool *pool_start(unsigned threads, pool_task *task, void *context)
{
	struct pool *pool = NEW(struct pool);

	pool->task = task;
	pool->context = context;
	pool->thread_limit = MAX(threads, 1);
	pool->threads = memory_zeroed(pool->thread_limit, sizeof(*pool->threads));
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->work, NULL);
	pthread_cond_init(&pool->quiet, NULL);
	return pool;
}

static void add_thread(struct pool *pool)
{
	struct error err;

	errno = pthread_create(&pool->threads[pool->thread_count], NULL, work, pool);
	if (!errno) {
		pool->thread_count++;
	} else if (!pool->thread_count) {
		error_errno(&err, "start a thread");
		error_hint(&err, "raise the limit on processes: `ulimit -u`, or the container's limit on PIDs");
		note_failure(pool, &err);
	}
}

bool pool_submit(struct pool *pool, void *item)
{
	bool taken;

	pthread_mutex_lock(&pool->lock);
	if (!pool->failed) {
		LIST_PUSH(&pool->queue, item);
		if (pool->thread_count < pool->thread_limit &&
		    pool->thread_count < pool->running + pool->queue.count - pool->next)
			add_thread(pool);
		pthread_cond_signal(&pool->work);
	}
	taken = !pool->failed;
	pthread_mutex_unlock(&pool->lock);
	return taken;
}

static bool pool_failed(struct pool *pool)
{
	bool failed;

	pthread_mutex_lock(&pool->lock);
	failed = pool->failed;
	pthread_mutex_unlock(&pool->lock);
	return failed;
}

bool pool_finish(struct pool *pool, struct error *err)
{
	bool ok;

	pthread_mutex_lock(&pool->lock);
	while (pool->running || pool->queue.count)
		pthread_cond_wait(&pool->quiet, &pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->work);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 0; i < pool->thread_count; i++)
		pthread_join(pool->threads[i], NULL);
	ok = !pool->failed;
	if (!ok)
		*err = pool->error;
	pthread_mutex_destroy(&pool->lock);
	pthread_cond_destroy(&pool->work);
	pthread_cond_destroy(&pool->quiet);
	free(pool->queue.items);
	free(pool->threads);
	free(pool);
	return ok;
}

struct each {
	struct pool *pool;
	pool_step *step;
	void *context;
	_Atomic size_t next;
	size_t count;
};

static bool run_steps(void *context, void *item, struct error *err)
{
	struct each *each = context;

	(void)item;
	for (size_t i = each->next++; i < each->count && !pool_failed(each->pool); i = each->next++)
		if (!cancel_check(err) || !each->step(each->context, i, err))
			return false;
	return true;
}

bool pool_each(unsigned threads, size_t count, pool_step *step, void *context, struct error *err)
{
	struct each each = { .step = step, .context = context, .count = count };

	each.pool = pool_start(threads, run_steps, &each);
	for (size_t i = 0; i < MIN(count, MAX(threads, 1)); i++)
		pool_submit(each.pool, NULL);
	return pool_finish(each.pool, err);
}
