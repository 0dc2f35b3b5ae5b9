/* The jobs that make layers, and the waiting for them. */
#include <stdio.h>
#include <string.h>

#include "bake.h"
#include "cut.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "manifests.h"
#include "shard/assign.h"

/* The descriptors of more would not fit a manifest. */
#define LAYER_LIMIT 5000
/* With both of its bounds percent-encoded throughout. */
#define MAX_DESCRIPTOR_SIZE (KiB + LAYER_BOUND_LIMIT * 6)
#define WAKE_SECONDS 0.1

/* With the lock held. Wakes now and then, since a signal cannot broadcast. */
static bool await_change(struct bake *bake, struct error *err)
{
	clock_wait(&bake->changed, &bake->lock, WAKE_SECONDS);
	return cancel_check(err);
}

bool layer_jobs_open_spool(struct bake *bake, struct layer *layer, uint64_t expected, struct error *err)
{
	bool ok = true;

	pthread_mutex_lock(&bake->lock);
	while (ok && bake->spools >= bake->jobs)
		ok = await_change(bake, err);
	bake->spools += ok;
	pthread_mutex_unlock(&bake->lock);
	layer->holds_slot = ok;
	if (ok)
		layer->spool = scratch_file_open(bake->layer_scratch, expected, err);
	return layer->spool != NULL;
}

bool layer_jobs_wait(struct bake *bake, const struct stack *stack, struct error *err)
{
	bool ok = true;

	pthread_mutex_lock(&bake->lock);
	for (size_t i = 0; i < stack->layers.count; i++)
		while (ok && !stack->layers.items[i]->done)
			ok = await_change(bake, err);
	pthread_mutex_unlock(&bake->lock);
	return ok;
}

static bool check_file_size(const struct bake *bake, const struct entry *file, struct error *err)
{
	bool over_ours = file->size > LAYER_FILE_LIMIT;

	if (!over_ours &&
	    (!bake->limits.blob_size || layer_member_cost(file) + LAYER_BASE_COST <= bake->limits.blob_size))
		return true;
	error_set(err, "%s is %s, and %s takes at most %s in one layer", file->path, text_of_size(file->size).text,
		  over_ours ? "the image format" : bake->limits.name,
		  text_of_size(over_ours ? LAYER_FILE_LIMIT : bake->limits.blob_size).text);
	return error_hint(err, "split the file, or leave it out with --exclude%s",
			  over_ours ? "" : ", or push to a registry that takes larger layers");
}

bool layer_jobs_admit(struct bake *bake, struct layer *const *layers, size_t count, struct error *err)
{
	unsigned limit = bake->limits.layers ? MIN(bake->limits.layers, LAYER_LIMIT) : LAYER_LIMIT;
	size_t total = atomic_fetch_add(&bake->layer_count, count) + count;

	if (!bake->targets.count && bake->options->file)
		return true;
	if (total > limit) {
		error_set(err, "the image needs at least %zu layers, and %s takes %u", total,
			  limit < LAYER_LIMIT ? bake->limits.name : "a manifest", limit);
		return error_hint(err,
				  "raise --layer-size and --max-layer-size, or bake the dataset as several images");
	}
	/* Only a layer of one file can pass the largest size. */
	for (size_t i = 0; i < count; i++)
		if (layers[i]->members.count == 1 && !check_file_size(bake, layers[i]->members.items[0], err))
			return false;
	return true;
}

/* Lays the layer out, which gives all of its `info` but the digests and what compression decides. */
static struct layer_writer *plan_layer(const struct format *format, struct layer *layer)
{
	const struct entries *members = &layer->members;
	struct layer_writer *writer = format->is_default ? layer_writer_open(members->items, members->count,
									     layer->index.size ? &layer->index : NULL)
							 : layer_writer_open_tar(members->items, members->count);

	layer->info = *layer_writer_info(writer);
	snprintf(layer->info.blob.media_type, sizeof(layer->info.blob.media_type), "%s", format_main_type(format));
	if (format->packer)
		snprintf(layer->info.compression, sizeof(layer->info.compression), "%s",
			 compression_name(format->packing.kind));
	return writer;
}

static bool plan_ahead(void *context, size_t index, struct error *err)
{
	const struct bake *bake = context;
	struct layer *layer = bake->image.layers.items[index];

	if (layer->origin)
		return true;
	if (layer->members.count == 1 && !check_file_size(bake, layer->members.items[0], err))
		return false;
	layer_writer_close(plan_layer(&bake->format, layer));
	return cancel_check(err);
}

bool validate_manifest_size(struct bake *bake, struct error *err)
{
	const struct strings *annotations = &bake->options->annotations;
	size_t count = bake->image.layers.count;
	uint64_t max = (count + 1) * MAX_DESCRIPTOR_SIZE;

	for (size_t i = 0; i < annotations->count; i++)
		max += (strlen(annotations->items[i]) + 1) * sizeof("\\u0000");
	/* Few images come near the limit, so few are laid out twice. layer_jobs_admit() refuses too many layers. */
	if (max <= MANIFEST_SIZE_LIMIT || count > LAYER_LIMIT || !bake->format.name)
		return true;
	return pool_each(bake->jobs, count, plan_ahead, bake, err) && manifests_measure(bake, &max, err);
}

static bool make_layer(struct bake *bake, struct layer *layer, struct error *err)
{
	AUTO(layer_writer) *writer = plan_layer(&bake->format, layer);

	if (bake->stores_layers) {
		layer->home = bake->targets.items[0].store;
		if (!reuse_or_make(bake, layer, writer, err))
			return false;
		layer_source_move_to_store(layer, bake->store_scratch);
	}
	scratch_file_close(TAKE(layer->spool));
	return true;
}

bool layer_copy(const struct layer *layer, struct store *to, struct store *from, struct error *err)
{
	return store_copy_blob(to, from, &layer->info.blob, err) &&
	       (!layer->tar_layer.size || store_copy_blob(to, from, &layer->tar_layer, err));
}

/* Reading a file shows whether it has changed. This asks about all members that were not read. */
static bool check_unread(const struct bake *bake, const struct layer *layer, struct error *err)
{
	SCOPED(entries) unread = { 0 };

	if (layer->origin || bake->options->dry_run)
		return true;
	if (layer->reused && layer->has_fingerprint && !bake->file)
		return source_check_unchanged(&layer->members, err);
	for (size_t i = 0; i < layer->members.count; i++)
		if (!entry_needs_reading(layer->members.items[i]))
			LIST_PUSH(&unread, layer->members.items[i]);
	return source_check_unchanged(&unread, err);
}

static bool store_layer(struct bake *bake, struct layer *layer, struct error *err)
{
	struct store *from;

	if ((bake->file && !file_output_add(bake, layer, err)) || (!layer->origin && !make_layer(bake, layer, err)) ||
	    !check_unread(bake, layer, err))
		return false;
	from = layer->home;
	for (size_t i = 0; i < bake->targets.count && bake->stores_layers; i++) {
		struct store *to = bake->targets.items[i].store;

		if (to != from && !layer_copy(layer, to, from, err))
			return false;
		from = bake->targets.items[0].store;
	}
	return true;
}

static bool run_job(void *context, void *item, struct error *err)
{
	struct bake *bake = context;
	struct layer *layer = item;

	if (!cancel_check(err) || !store_layer(bake, layer, err)) {
		cancel_request();
		return false;
	}
	pthread_mutex_lock(&bake->lock);
	layer->done = true;
	bake->spools -= layer->holds_slot;
	pthread_cond_broadcast(&bake->changed);
	pthread_mutex_unlock(&bake->lock);
	return true;
}

/* A large layer that started last would keep one core busy while the others idle. One file needs their own order. */
void layer_jobs_queue(struct bake *bake, struct layer *const *layers, size_t count)
{
	AUTO_FREE uint64_t *weights = memory_zeroed(count, sizeof(*weights));
	AUTO_FREE size_t *order = NULL;

	for (size_t i = 0; i < count && !bake->file; i++)
		weights[i] = cut_weight_of_all(&layers[i]->members);
	order = assign_order(weights, count);
	for (size_t i = 0; i < count; i++)
		if (!pool_submit(bake->pool, layers[order[i]]))
			cancel_request();
}

void layer_jobs_start(struct bake *bake)
{
	bake->pool = pool_start(bake->file ? 1 : bake->jobs, run_job, bake);
}

bool layer_jobs_finish(struct bake *bake, bool ok, struct error *err)
{
	struct error job_error;

	if (!ok)
		cancel_request();
	if (pool_finish(TAKE(bake->pool), &job_error))
		return ok;
	if (ok || err->kind == ERROR_CANCELLED)
		*err = job_error;
	return false;
}

void layer_free(struct layer *layer)
{
	for (size_t i = 0; i < layer->sources.count; i++)
		source_close(layer->sources.items[i]);
	free(layer->sources.items);
	free(layer->files);
	stored_layer_close(layer->stored);
	entries_release(&layer->members);
	buffer_release(&layer->index);
	scratch_file_close(layer->spool);
	free(layer);
}
