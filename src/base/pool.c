#include "databake/base/pool.h"

#include <signal.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/memory.h"

#define IDLE_SECONDS 1.0

struct job {
	void *item;
	struct cancel_scope *scope;
};

struct pool {
	pool_task *task;
	void *context;
	pthread_mutex_t lock;
	pthread_cond_t work, quiet;
	struct {
		struct job *items;
		size_t count, capacity;
	} queue;
	size_t next, running;
	pthread_t *threads;
	unsigned thread_count, thread_limit;
	struct budget_share share; /* of threads; its budget may be NULL */
	pthread_t retired;         /* The next thread to retire joins it, or else pool_finish() does. */
	bool has_retired, closing, failed;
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
	struct job job = pool->queue.items[pool->next++];
	struct error err;
	bool ok;

	/* The queue of a pool that lives long may never be empty. */
	if (pool->next >= pool->queue.count - pool->next) {
		pool->queue.count -= pool->next;
		memmove(pool->queue.items, pool->queue.items + pool->next, pool->queue.count * sizeof(job));
		pool->next = 0;
	}
	pool->running++;
	pthread_mutex_unlock(&pool->lock);
	cancel_enter(job.scope);
	ok = pool->task(pool->context, job.item, &err);
	pthread_mutex_lock(&pool->lock);
	if (!ok)
		note_failure(pool, &err);
	if (!--pool->running && !pool->queue.count)
		pthread_cond_signal(&pool->quiet);
}

static void retire(struct pool *pool)
{
	pthread_t *self = pool->threads;

	if (pool->has_retired)
		pthread_join(pool->retired, NULL);
	while (!pthread_equal(*self, pthread_self()))
		self++;
	pool->retired = *self;
	pool->has_retired = true;
	*self = pool->threads[--pool->thread_count];
	budget_return(&pool->share, 1);
}

static void *work(void *argument)
{
	struct pool *pool = argument;

	pthread_mutex_lock(&pool->lock);
	while (!pool->closing) {
		if (pool->queue.count) {
			run_next(pool);
		} else if (!pool->share.budget) {
			pthread_cond_wait(&pool->work, &pool->lock);
		} else if (!clock_wait(&pool->work, &pool->lock, IDLE_SECONDS) && !pool->queue.count &&
			   !pool->closing) {
			retire(pool);
			break;
		}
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

struct pool *pool_start_within(struct budget *budget, unsigned threads, pool_task *task, void *context)
{
	struct pool *pool = pool_start(threads, task, context);

	pool->share.budget = budget;
	return pool;
}

static bool add_thread(struct pool *pool)
{
	struct error err;

	if (pool->thread_count == pool->thread_limit || (pool->share.budget && !budget_take(&pool->share, 1)))
		return false;
	if (thread_start(&pool->threads[pool->thread_count], work, pool, &err)) {
		pool->thread_count++;
		return true;
	}
	if (pool->share.budget)
		budget_return(&pool->share, 1);
	if (!pool->thread_count)
		note_failure(pool, &err);
	return false;
}

static bool submit(struct pool *pool, void *item, bool may_wait)
{
	pthread_mutex_lock(&pool->lock);
	bool has_thread = !pool->failed &&
			  (pool->thread_count > pool->running + pool->queue.count - pool->next || add_thread(pool));
	bool taken = !pool->failed && (has_thread || may_wait);

	if (taken) {
		LIST_PUSH(&pool->queue, ((struct job){ item, cancel_current() }));
		pthread_cond_signal(&pool->work);
	}
	pthread_mutex_unlock(&pool->lock);
	return taken;
}

bool pool_submit(struct pool *pool, void *item)
{
	return submit(pool, item, true);
}

bool pool_submit_now(struct pool *pool, void *item)
{
	return submit(pool, item, false);
}

void pool_signal(struct pool *pool, int number)
{
	pthread_mutex_lock(&pool->lock);
	for (unsigned i = 0; i < pool->thread_count; i++)
		pthread_kill(pool->threads[i], number);
	pthread_mutex_unlock(&pool->lock);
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
	if (pool->has_retired)
		pthread_join(pool->retired, NULL);
	if (pool->share.budget)
		budget_return(&pool->share, pool->thread_count);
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
