#include "sweep.h"

#include "databake/base/pool.h"
#include "databake/io/machine.h"
#include "layer_reader.h"
#include "manifests.h"

/* The plan takes memory for sizes that are still only claims. This many pieces cover up to 256 TiB. */
#define PIECE_LIMIT (1U << 24)

bool sweep_note_problem(struct strings *problems, const struct error *err)
{
	if (!problems || (err->kind != ERROR_DAMAGED && err->kind != ERROR_MISSING))
		return false;
	if (!strings_contain(problems, err->message))
		strings_add(problems, err->message);
	return true;
}

/* A layer's first fault stands for all of them. */
static bool layer_failed(struct sweep *sweep, size_t layer, const struct error *err)
{
	pthread_mutex_lock(&sweep->lock);
	bool noted = sweep->layers[layer].damaged || sweep_note_problem(sweep->problems, err);

	sweep->layers[layer].damaged |= noted;
	pthread_mutex_unlock(&sweep->lock);
	return noted;
}

static bool is_damaged(struct sweep *sweep, size_t layer)
{
	pthread_mutex_lock(&sweep->lock);
	bool damaged = sweep->layers[layer].damaged;

	pthread_mutex_unlock(&sweep->lock);
	return damaged;
}

static bool stage_file(void *context, const struct node *file, struct reader *content, struct error *err)
{
	struct sweep_sink *sink = context;

	return sink->stage(sink, file, content, err);
}

/* Ranges would not show bytes after a blob's end. */
static bool check_stored(const struct sweep *sweep, size_t index, struct error *err)
{
	const struct descriptor *blob = &sweep->image->layers[index].blob;
	struct store *store = sweep->image->store;
	bool present = false;

	if (store_lists_blob(store, blob, &present, err) && (present || store_has_blob(store, blob, &present, err))) {
		if (present)
			return true;
		error_of_kind(err, ERROR_DAMAGED, "the blob is missing, or not of the size that the manifest gives");
	}
	return layer_reader_blame(sweep->image->readers[index], err);
}

static bool check_digest_only(const struct sweep *sweep, struct layer_reader *layer, struct error *err)
{
	struct checked_blob *blob = layer_reader_blob(layer, err);

	return blob && (checked_blob_ensure_table(blob, sweep->report, err) || layer_reader_blame(layer, err));
}

static bool list_layer(void *context, size_t index, struct error *err)
{
	struct sweep *sweep = context;
	const struct layer_info *info = &sweep->image->layers[index];
	struct layer_reader *reader = sweep->image->readers[index];
	struct swept_layer *layer = &sweep->layers[index];
	struct tar_scan scan = { .hash_files = sweep->hash_files,
				 .visit = sweep->sink ? stage_file : NULL,
				 .context = sweep->sink,
				 .diff_id = &layer->diff_id };

	layer->diff_id = info->blob.digest;
	if (!check_stored(sweep, index, err))
		return layer_failed(sweep, index, err);
	if (layer_kind(info) == LAYER_UNREADABLE && !sweep->sink) {
		report_notice(sweep->report, "checking only the digest of a layer of the type %s",
			      info->blob.media_type);
		return check_digest_only(sweep, reader, err) || layer_failed(sweep, index, err);
	}
	layer->nodes = layer_reader_load(reader, &scan, sweep->report, err);
	/* Its content is read by a pass with caches of its own. */
	if (layer->nodes && layer_is_packed(info))
		layer_reader_rest(reader);
	return layer->nodes || layer_failed(sweep, index, err);
}

static bool list_from_top(void *context, size_t index, struct error *err)
{
	const struct sweep *sweep = context;

	return list_layer(context, sweep->image->layer_count - 1 - index, err);
}

static bool is_in_order(const struct sweep *sweep)
{
	return sweep->sink && sweep->sink->in_order;
}

static unsigned workers_of(const struct sweep *sweep)
{
	return is_in_order(sweep) ? 1 : store_workers(sweep->image->store);
}

static void stack_layers(struct sweep *sweep)
{
	sweep->has_tree = true;
	for (size_t i = 0; i < sweep->image->layer_count; i++) {
		const struct node_list *nodes = sweep->layers[i].nodes;

		sweep->has_tree &= nodes != NULL;
		for (size_t j = 0; nodes && j < nodes->count; j++)
			LIST_PUSH(&sweep->tree, nodes->items[j]);
	}
	node_list_overlay(&sweep->tree);
	for (size_t i = 0; i < sweep->tree.count; i++)
		sweep->tree.items[i]->shown = true;
	node_list_count_files(&sweep->tree, &sweep->totals.files, &sweep->totals.bytes);
}

struct piece_run {
	struct sweep *sweep;
	struct pieces pieces;
};

static bool read_piece(void *context, size_t index, struct error *err)
{
	struct piece_run *run = context;
	const struct piece *piece = &run->pieces.items[index];

	return is_damaged(run->sweep, piece->layer) || sweep_read_piece(run->sweep, piece, err) ||
	       layer_failed(run->sweep, piece->layer, err);
}

static bool read_pieces(struct sweep *sweep, struct error *err)
{
	struct piece_run run = { .sweep = sweep };
	bool ok = true;

	for (size_t i = 0; ok && i < sweep->image->layer_count; i++) {
		if (sweep->layers[i].nodes && layer_kind(&sweep->image->layers[i]) == LAYER_FILESYSTEM)
			ok = sweep_plan_layer(sweep, i, &run.pieces, err) || layer_failed(sweep, i, err);
		if (run.pieces.count > PIECE_LIMIT)
			ok = error_set(err, "the image is too large to read in one pass");
	}
	ok = ok && pool_each(workers_of(sweep), run.pieces.count, read_piece, &run, err);
	free(run.pieces.items);
	return ok;
}

static bool check_layer(void *context, size_t index, struct error *err)
{
	struct sweep *sweep = context;

	return !sweep->layers[index].nodes || is_damaged(sweep, index) || sweep_check_layer(sweep, index, err) ||
	       layer_failed(sweep, index, err);
}

bool sweep_run(struct sweep *sweep, struct error *err)
{
	struct image *image = sweep->image;
	uint64_t bytes = 0;

	sweep->layers = memory_zeroed(image->layer_count + 1, sizeof(*sweep->layers));
	pthread_mutex_init(&sweep->lock, NULL);
	for (size_t i = 0; i < image->layer_count; i++)
		bytes += image->layers[i].blob.size;
	report_phase(sweep->report, sweep->sink ? sweep->sink->phase : "verifying", bytes);
	if (!pool_each(workers_of(sweep), image->layer_count, is_in_order(sweep) ? list_from_top : list_layer, sweep,
		       err))
		return false;
	stack_layers(sweep);
	return (!sweep->sink || sweep->sink->prepare(sweep->sink, &sweep->tree, err)) && read_pieces(sweep, err) &&
	       pool_each(machine_cores(), image->layer_count, check_layer, sweep, err);
}

bool sweep_run_checked(struct sweep *sweep, struct error *err)
{
	const struct image *image = sweep->image;
	AUTO_JSON json_t *config = manifest_get_config(image->store, &image->manifest, err);

	return config && sweep_run(sweep, err) && sweep_check_manifest(sweep, &image->manifest, config, err) &&
	       sweep_check_counts(sweep, &image->root, err);
}

void sweep_release(struct sweep *sweep)
{
	if (!sweep->layers)
		return;
	for (size_t i = 0; i < sweep->image->layer_count; i++) {
		node_list_release(&sweep->layers[i].files);
		free((void *)sweep->layers[i].in_tar);
		free(sweep->layers[i].digests);
	}
	node_list_release(&sweep->tree);
	pthread_mutex_destroy(&sweep->lock);
	free(TAKE(sweep->layers));
}
