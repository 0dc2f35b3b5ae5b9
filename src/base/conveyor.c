#include "databake/base/conveyor.h"

#include <pthread.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"

#define PLACES 512

struct crew {
	struct pool *pool;
};

struct place {
	struct conveyor *conveyor;
	void *item;
	size_t bytes;
	bool done;
};

struct conveyor {
	struct crew *crew;
	const struct conveyor_ops *ops;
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
	struct conveyor *conveyor = place->conveyor;

	(void)context;
	(void)err;
	conveyor->ops->work(conveyor->context, place->item);
	pthread_mutex_lock(&conveyor->lock);
	place->done = true;
	pthread_cond_signal(&conveyor->finished);
	pthread_mutex_unlock(&conveyor->lock);
	return true;
}

struct crew *crew_start(unsigned threads)
{
	struct crew *crew = NEW(struct crew);

	crew->pool = pool_start(threads, work_on, NULL);
	return crew;
}

void crew_stop(struct crew *crew)
{
	struct error ignored;

	if (crew)
		pool_finish(crew->pool, &ignored);
	free(crew);
}

struct conveyor *conveyor_open(struct crew *crew, size_t budget, const struct conveyor_ops *ops, void *context)
{
	struct conveyor *conveyor = NEW(struct conveyor);

	conveyor->crew = crew;
	conveyor->ops = ops;
	conveyor->context = context;
	conveyor->budget = budget;
	pthread_mutex_init(&conveyor->lock, NULL);
	pthread_cond_init(&conveyor->finished, NULL);
	return conveyor;
}

static bool head_is_done(struct conveyor *conveyor, bool wait)
{
	const struct place *place = &conveyor->places[conveyor->head % PLACES];
	bool done;

	pthread_mutex_lock(&conveyor->lock);
	while (wait && !place->done)
		pthread_cond_wait(&conveyor->finished, &conveyor->lock);
	done = place->done;
	pthread_mutex_unlock(&conveyor->lock);
	return done;
}

/* With no `err`, the result is dropped. */
static bool take_head(struct conveyor *conveyor, struct error *err)
{
	struct place place;
	bool ok;

	head_is_done(conveyor, true);
	place = conveyor->places[conveyor->head++ % PLACES];
	conveyor->held -= place.bytes;
	ok = !err || (cancel_check(err) && conveyor->ops->take(conveyor->context, place.item, err));
	conveyor->ops->release(conveyor->context, place.item);
	return ok;
}

bool conveyor_submit(struct conveyor *conveyor, void *item, size_t bytes, bool needs_work, struct error *err)
{
	struct place *place;

	while (conveyor->head < conveyor->tail &&
	       (conveyor->tail - conveyor->head == PLACES || conveyor->held + bytes > conveyor->budget ||
		head_is_done(conveyor, false))) {
		if (!take_head(conveyor, err)) {
			conveyor->ops->release(conveyor->context, item);
			return false;
		}
	}
	place = &conveyor->places[conveyor->tail++ % PLACES];
	*place = (struct place){ conveyor, item, bytes, !needs_work };
	conveyor->held += bytes;
	return !needs_work || pool_submit(conveyor->crew->pool, place) || work_on(NULL, place, err);
}

bool conveyor_drain(struct conveyor *conveyor, struct error *err)
{
	while (conveyor->head < conveyor->tail)
		if (!take_head(conveyor, err))
			return false;
	return true;
}

void conveyor_close(struct conveyor *conveyor)
{
	if (!conveyor)
		return;
	conveyor_drain(conveyor, NULL);
	pthread_mutex_destroy(&conveyor->lock);
	pthread_cond_destroy(&conveyor->finished);
	free(conveyor);
}
