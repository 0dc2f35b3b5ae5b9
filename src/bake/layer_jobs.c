#include "layer_jobs.h"

#include <pthread.h>

#include "content.h"
#include "cut.h"
#include "databake/base/cancel.h"
#include "layer_source.h"
#include "pack.h"
#include "shard/assign.h"
#include "upload.h"
#include "validate.h"

#define WAKE_SECONDS 0.1

struct layer_jobs {
	const struct settings *settings;
	const struct resources *resources;
	const struct targets *targets;
	struct reuse *reuse;
	struct file_output *file;
	struct pool *pool;
	_Atomic size_t admitted;

	pthread_mutex_t lock;   /* over `spools` and each layer's `done` */
	pthread_cond_t changed; /* a layer is done */
	unsigned spools;
};

/* Call it with the lock held. It wakes at intervals to check for cancellation, as a signal handler cannot broadcast. */
static bool await_change(struct layer_jobs *jobs, struct error *err)
{
	clock_wait(&jobs->changed, &jobs->lock, WAKE_SECONDS);
	return cancel_check(err);
}

bool layer_jobs_open_spool(struct layer_jobs *jobs, struct layer *layer, uint64_t expected, struct error *err)
{
	bool ok = true;

	pthread_mutex_lock(&jobs->lock);
	while (ok && jobs->spools >= jobs->settings->jobs)
		ok = await_change(jobs, err);
	jobs->spools += ok;
	pthread_mutex_unlock(&jobs->lock);
	layer->holds_slot = ok;
	if (ok)
		layer->spool = scratch_file_open(jobs->resources->layer_scratch, expected, err);
	return layer->spool != NULL;
}

bool layer_jobs_wait(struct layer_jobs *jobs, const struct stack *stack, struct error *err)
{
	bool ok = true;

	pthread_mutex_lock(&jobs->lock);
	for (size_t i = 0; i < stack->layers.count; i++)
		while (ok && !stack->layers.items[i]->done)
			ok = await_change(jobs, err);
	pthread_mutex_unlock(&jobs->lock);
	return ok;
}

bool layer_jobs_admit(struct layer_jobs *jobs, struct layer *const *layers, size_t count, struct error *err)
{
	return validate_layers(layers, count, atomic_fetch_add(&jobs->admitted, count) + count, jobs->settings, err);
}

size_t layer_jobs_count(const struct layer_jobs *jobs)
{
	return jobs->admitted;
}

/* Gets one layer into the first target. It is reused unread, or read but not sent, or read and sent. */
static bool reuse_or_make(struct layer_jobs *jobs, struct layer *layer, struct layer_writer *writer, struct error *err)
{
	if (reuse_by_fingerprint(jobs->reuse, layer)) {
		content_skip(&(struct content){ jobs->resources, layer });
		return true;
	}
	if (format_is_spooled(&jobs->settings->format)
		    ? !pack_layer(layer, writer, jobs->resources, jobs->reuse, err)
		    : !upload_layer(layer, writer, jobs->resources, jobs->reuse, err))
		return false;
	reuse_record_layer(jobs->reuse, layer);
	return true;
}

static bool make_layer(struct layer_jobs *jobs, struct layer *layer, struct error *err)
{
	AUTO(layer_writer) *writer = layer_plan(layer, &jobs->settings->format);

	if (jobs->settings->stores_layers) {
		layer->home = jobs->targets->items[0].store;
		if (!reuse_or_make(jobs, layer, writer, err))
			return false;
		layer_source_move_to_store(layer, jobs->resources->store_scratch);
	}
	scratch_file_close(TAKE(layer->spool));
	return true;
}

/* Reading a file shows whether it has changed since it was listed. This checks the members that were not read. */
static bool check_unread(const struct layer_jobs *jobs, const struct layer *layer, struct error *err)
{
	SCOPED(entries) unread = { 0 };

	if (layer->origin || jobs->settings->options->dry_run)
		return true;
	if (layer->reused && layer->has_fingerprint && !jobs->file)
		return source_check_unchanged(&layer->members, err);
	for (size_t i = 0; i < layer->members.count; i++)
		if (!entry_needs_reading(layer->members.items[i]))
			LIST_PUSH(&unread, layer->members.items[i]);
	return source_check_unchanged(&unread, err);
}

static bool store_layer(struct layer_jobs *jobs, struct layer *layer, struct error *err)
{
	struct store *from;

	if ((jobs->file && !file_output_add(jobs->file, layer, err)) ||
	    (!layer->origin && !make_layer(jobs, layer, err)) || !check_unread(jobs, layer, err))
		return false;
	from = layer->home;
	for (size_t i = 0; i < jobs->targets->count && jobs->settings->stores_layers; i++) {
		struct store *to = jobs->targets->items[i].store;

		if (to != from && !layer_copy(layer, to, from, err))
			return false;
		from = jobs->targets->items[0].store;
	}
	return true;
}

static bool run_job(void *context, void *item, struct error *err)
{
	struct layer_jobs *jobs = context;
	struct layer *layer = item;

	if (!cancel_check(err) || !store_layer(jobs, layer, err)) {
		cancel_request();
		return false;
	}
	pthread_mutex_lock(&jobs->lock);
	layer->done = true;
	jobs->spools -= layer->holds_slot;
	pthread_cond_broadcast(&jobs->changed);
	pthread_mutex_unlock(&jobs->lock);
	return true;
}

/* The largest layers go first, as one that started last would leave the other cores idle. --file keeps the order. */
void layer_jobs_queue(struct layer_jobs *jobs, struct layer *const *layers, size_t count)
{
	AUTO_FREE uint64_t *weights = memory_zeroed(count, sizeof(*weights));
	AUTO_FREE size_t *order = NULL;

	for (size_t i = 0; i < count && !jobs->file; i++)
		weights[i] = cut_weight_of_all(&layers[i]->members);
	order = assign_order(weights, count);
	for (size_t i = 0; i < count; i++)
		if (!pool_submit(jobs->pool, layers[order[i]]))
			cancel_request();
}

bool layer_jobs_submit(struct layer_jobs *jobs, struct stack *stack, size_t first, struct error *err)
{
	if (!layer_jobs_admit(jobs, stack->layers.items + first, stack->layers.count - first, err))
		return false;
	layer_jobs_queue(jobs, stack->layers.items + first, stack->layers.count - first);
	return true;
}

struct layer_jobs *layer_jobs_start(const struct settings *settings, const struct resources *resources,
				    const struct targets *targets, struct reuse *reuse, struct file_output *file)
{
	struct layer_jobs *jobs = NEW(struct layer_jobs);

	*jobs = (struct layer_jobs){ settings,
				     resources,
				     targets,
				     reuse,
				     file,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	jobs->pool = pool_start(file ? 1 : settings->jobs, run_job, jobs);
	return jobs;
}

bool layer_jobs_finish(struct layer_jobs *jobs, bool ok, struct error *err)
{
	struct error job_error;

	if (!ok)
		cancel_request();
	if (pool_finish(TAKE(jobs->pool), &job_error))
		return ok;
	if (ok || err->kind == ERROR_CANCELLED)
		*err = job_error;
	return false;
}

void layer_jobs_close(struct layer_jobs *jobs)
{
	free(jobs);
}
