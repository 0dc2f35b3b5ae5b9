#include "reuse.h"

#include <string.h>

#include "databake/base/text.h"
#include "fingerprint.h"

bool reuse_open(struct reuse *reuse, const struct settings *settings, const struct targets *targets,
		const struct store_options *store_options, struct error *err)
{
	reuse->settings = settings;
	if (settings->stores_layers && !(reuse->checkpoint = checkpoint_open(&targets->items[0], settings, err)))
		return false;
	reuse->history = history_load(settings, targets, store_options,
				      reuse->checkpoint ? checkpoint_inherited(reuse->checkpoint) : NULL, err);
	return reuse->history != NULL;
}

void reuse_release(struct reuse *reuse)
{
	history_close(reuse->history);
	checkpoint_close(reuse->checkpoint);
}

static bool has_digests(const struct recorded_layer *recorded, const void *wanted)
{
	const struct layer *layer = wanted;

	return digest_equal(&recorded->info.blob.digest, &layer->info.blob.digest) &&
	       digest_equal(&recorded->tar_layer.digest, &layer->tar_layer.digest);
}

static bool has_members(const struct recorded_layer *recorded, const void *wanted)
{
	const struct layer_info *a = &recorded->info, *b = &((const struct layer *)wanted)->info;

	return a->files == b->files && a->bytes == b->bytes && strcmp(a->first, b->first) == 0 &&
	       strcmp(a->last, b->last) == 0;
}

/* Until the layer is stored, its `fingerprint` are the bare fingerprint. */
static bool has_fingerprint(const struct recorded_layer *recorded, const void *wanted)
{
	const struct layer *layer = wanted;

	if (!layer->has_fingerprint || !recorded->has_fingerprint || !has_members(recorded, layer))
		return false;
	struct digest bound = fingerprint_bind(recorded, &layer->fingerprint);

	return digest_equal(&recorded->fingerprint, &bound);
}

static bool has_shape(const struct recorded_layer *recorded, const void *wanted)
{
	return recorded->info.has_times && recorded->info.blob.size == ((const struct layer *)wanted)->info.blob.size &&
	       has_members(recorded, wanted);
}

/*
 * The first layer in the history that passes the test, once its blobs are in this layer's home. NULL if there is none.
 */
static const struct recorded_layer *reuse_match(struct reuse *reuse, struct layer *layer, history_test *test)
{
	const struct recorded_layer *found = history_find_stored(reuse->history, test, layer);
	struct error err;

	if (found && found->store != layer->home &&
	    !layer_copy(&(struct layer){ .info = found->info, .tar_layer = found->tar_layer }, layer->home,
			found->store, &err)) {
		report_detail(reuse->settings->report, "a layer is made again, as it could not be copied: %s",
			      err.message);
		return NULL;
	}
	layer->reused = found != NULL;
	return found;
}

bool reuse_by_fingerprint(struct reuse *reuse, struct layer *layer)
{
	const struct recorded_layer *found;

	layer->has_fingerprint = fingerprint_of_layer(layer, &reuse->settings->format, &layer->fingerprint);
	if (!(found = reuse_match(reuse, layer, has_fingerprint)))
		return false;
	layer->info = found->info;
	layer->tar_layer = found->tar_layer;
	layer->diff_id = found->diff_id;
	layer->fingerprint = found->fingerprint;
	return true;
}

bool reuse_is_likely(const struct reuse *reuse, const struct layer *layer)
{
	return !history_has(reuse->history, has_fingerprint, layer) && history_has(reuse->history, has_shape, layer);
}

bool reuse_by_digest(struct reuse *reuse, struct layer *layer)
{
	return reuse_match(reuse, layer, has_digests) != NULL;
}

static enum miss why_missed(const struct reuse *reuse, const struct layer *layer)
{
	if (layer->reused && !layer->has_fingerprint && layer->members.items[0]->archive)
		return MISS_ARCHIVE;
	if (layer->reused)
		return layer->has_fingerprint ? MISS_SAME_CONTENT : MISS_NO_VERSION;
	if (history_has(reuse->history, has_digests, layer))
		return MISS_BLOB_GONE;
	return history_has(reuse->history, has_members, layer) ? MISS_NEW_CONTENT : MISS_NEW_FILES;
}

void reuse_record_layer(struct reuse *reuse, struct layer *layer)
{
	struct recorded_layer recorded = recorded_layer_of(layer);

	history_count_miss(reuse->history, why_missed(reuse, layer));
	recorded.fingerprint = layer->fingerprint = fingerprint_bind(&recorded, &layer->fingerprint);
	checkpoint_add(reuse->checkpoint, &recorded);
	report_detail(reuse->settings->report, "%s a layer of %s: %s", layer->reused ? "found" : "stored",
		      text_of_size(layer->info.blob.size).text, digest_format(&layer->info.blob.digest).text);
}

static bool has_place_in_group(const struct recorded_layer *layer, const void *wanted)
{
	const struct group_mark *mark = wanted;

	if (!layer->group.count || layer->group.position != mark->position)
		return false;
	struct digest bound = fingerprint_bind_group(layer, &mark->fingerprint);

	return digest_equal(&layer->group.fingerprint, &bound);
}

const struct recorded_layer *reuse_find_in_group(struct reuse *reuse, const struct digest *fingerprint,
						 unsigned position)
{
	return history_find_stored(reuse->history, has_place_in_group, &(struct group_mark){ *fingerprint, position });
}

void reuse_record_group(struct reuse *reuse, const struct stack *stack, const struct digest *fingerprint,
			struct digest matched)
{
	for (unsigned i = 0, count = (unsigned)stack->layers.count; i < count; i++) {
		struct layer *layer = stack->layers.items[i];
		struct recorded_layer recorded;

		layer->group = (struct group_mark){ .position = i, .count = count, .matched = matched };
		recorded = recorded_layer_of(layer);
		recorded.group.fingerprint = layer->group.fingerprint = fingerprint_bind_group(&recorded, fingerprint);
		checkpoint_add(reuse->checkpoint, &recorded);
	}
}
