#include "scan.h"

#include "databake/base/pool.h"
#include "databake/io/machine.h"
#include "layer_reader.h"
#include "manifests.h"

/* The plan takes memory for sizes that are still only claims. This many pieces cover up to 256 TiB. */
#define PIECE_LIMIT (1U << 24)

bool scan_note_problem(struct strings *problems, const struct error *err)
{
	if (!problems || (err->kind != ERROR_DAMAGED && err->kind != ERROR_MISSING))
		return false;
	if (!strings_contain(problems, err->message))
		strings_add(problems, err->message);
	return true;
}

/* A layer's first fault stands for all of them. */
static bool layer_failed(struct scan *scan, size_t layer, const struct error *err)
{
	pthread_mutex_lock(&scan->lock);
	bool noted = scan->layers[layer].damaged || scan_note_problem(scan->problems, err);

	scan->layers[layer].damaged |= noted;
	pthread_mutex_unlock(&scan->lock);
	return noted;
}

static bool is_damaged(struct scan *scan, size_t layer)
{
	pthread_mutex_lock(&scan->lock);
	bool damaged = scan->layers[layer].damaged;

	pthread_mutex_unlock(&scan->lock);
	return damaged;
}

static bool stage_file(void *context, const struct node *file, struct reader *content, struct error *err)
{
	struct scan_sink *sink = context;

	return sink->stage(sink, file, content, err);
}

/* Ranges would not show bytes after a blob's end. */
static bool check_stored(const struct scan *scan, size_t index, struct error *err)
{
	const struct descriptor *blob = &scan->image->layers[index].blob;
	struct store *store = scan->image->store;
	bool present = false;

	if (store_lists_blob(store, blob, &present, err) && (present || store_has_blob(store, blob, &present, err))) {
		if (present)
			return true;
		error_of_kind(err, ERROR_DAMAGED, "the blob is missing, or not of the size that the manifest gives");
	}
	return layer_reader_wrap_error(scan->image->readers[index], err);
}

static bool check_digest_only(const struct scan *scan, struct layer_reader *layer, struct error *err)
{
	struct checked_blob *blob = layer_reader_blob(layer, err);

	return blob && (checked_blob_ensure_table(blob, scan->report, err) || layer_reader_wrap_error(layer, err));
}

static bool list_layer(void *context, size_t index, struct error *err)
{
	struct scan *scan = context;
	const struct layer_info *info = &scan->image->layers[index];
	struct layer_reader *reader = scan->image->readers[index];
	struct scanned_layer *layer = &scan->layers[index];
	struct tar_scan options = { .hash_files = scan->hash_files,
				    .visit = scan->sink ? stage_file : NULL,
				    .context = scan->sink,
				    .diff_id = &layer->diff_id };

	layer->diff_id = info->blob.digest;
	if (!check_stored(scan, index, err))
		return layer_failed(scan, index, err);
	if (layer_kind(info) == LAYER_UNREADABLE && !scan->sink) {
		report_notice(scan->report, "checking only the digest of a layer of the type %s",
			      info->blob.media_type);
		return check_digest_only(scan, reader, err) || layer_failed(scan, index, err);
	}
	layer->nodes = layer_reader_load(reader, &options, scan->report, err);
	/* Its content is read by a pass with caches of its own. */
	if (layer->nodes && layer_is_packed(info))
		layer_reader_free_caches(reader);
	return layer->nodes || layer_failed(scan, index, err);
}

static bool list_from_top(void *context, size_t index, struct error *err)
{
	const struct scan *scan = context;

	return list_layer(context, scan->image->layer_count - 1 - index, err);
}

static bool is_in_order(const struct scan *scan)
{
	return scan->sink && scan->sink->in_order;
}

static unsigned workers_of(const struct scan *scan)
{
	return is_in_order(scan) ? 1 : store_workers(scan->image->store);
}

static void stack_layers(struct scan *scan)
{
	scan->has_tree = true;
	for (size_t i = 0; i < scan->image->layer_count; i++) {
		const struct node_list *nodes = scan->layers[i].nodes;

		scan->has_tree &= nodes != NULL;
		for (size_t j = 0; nodes && j < nodes->count; j++)
			LIST_PUSH(&scan->tree, nodes->items[j]);
	}
	node_list_overlay(&scan->tree);
	for (size_t i = 0; i < scan->tree.count; i++)
		scan->tree.items[i]->shown = true;
	node_list_count_files(&scan->tree, &scan->totals.files, &scan->totals.bytes);
}

struct piece_run {
	struct scan *scan;
	struct pieces pieces;
};

static bool read_piece(void *context, size_t index, struct error *err)
{
	struct piece_run *run = context;
	const struct piece *piece = &run->pieces.items[index];

	return is_damaged(run->scan, piece->layer) || scan_read_piece(run->scan, piece, err) ||
	       layer_failed(run->scan, piece->layer, err);
}

static bool read_pieces(struct scan *scan, struct error *err)
{
	struct piece_run run = { .scan = scan };
	bool ok = true;

	for (size_t i = 0; ok && i < scan->image->layer_count; i++) {
		if (scan->layers[i].nodes && layer_kind(&scan->image->layers[i]) == LAYER_FILESYSTEM)
			ok = scan_plan_layer(scan, i, &run.pieces, err) || layer_failed(scan, i, err);
		if (run.pieces.count > PIECE_LIMIT)
			ok = error_set(err, "the image is too large to read in one pass");
	}
	ok = ok && pool_each(workers_of(scan), run.pieces.count, read_piece, &run, err);
	free(run.pieces.items);
	return ok;
}

static bool check_layer(void *context, size_t index, struct error *err)
{
	struct scan *scan = context;

	return !scan->layers[index].nodes || is_damaged(scan, index) || scan_check_layer(scan, index, err) ||
	       layer_failed(scan, index, err);
}

bool scan_run(struct scan *scan, struct error *err)
{
	struct image *image = scan->image;
	uint64_t bytes = 0;

	scan->layers = memory_zeroed(image->layer_count + 1, sizeof(*scan->layers));
	pthread_mutex_init(&scan->lock, NULL);
	for (size_t i = 0; i < image->layer_count; i++)
		bytes += image->layers[i].blob.size;
	report_phase(scan->report, scan->sink ? scan->sink->phase : "verifying", bytes);
	if (!pool_each(workers_of(scan), image->layer_count, is_in_order(scan) ? list_from_top : list_layer, scan, err))
		return false;
	stack_layers(scan);
	return (!scan->sink || scan->sink->prepare(scan->sink, &scan->tree, err)) && read_pieces(scan, err) &&
	       pool_each(machine_cores(), image->layer_count, check_layer, scan, err);
}

bool scan_run_checked(struct scan *scan, struct error *err)
{
	const struct image *image = scan->image;
	AUTO_JSON json_t *config = manifest_get_config(image->store, &image->manifest, err);

	return config && scan_run(scan, err) && scan_check_manifest(scan, &image->manifest, config, err) &&
	       scan_check_counts(scan, &image->root, err);
}

void scan_release(struct scan *scan)
{
	if (!scan->layers)
		return;
	for (size_t i = 0; i < scan->image->layer_count; i++) {
		node_list_release(&scan->layers[i].files);
		free((void *)scan->layers[i].in_tar);
		free(scan->layers[i].digests);
	}
	node_list_release(&scan->tree);
	pthread_mutex_destroy(&scan->lock);
	free(TAKE(scan->layers));
}
