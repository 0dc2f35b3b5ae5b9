#include "databake/image/diff.h"

#include <string.h>

#include "databake/base/pool.h"
#include "databake/io/machine.h"
#include "databake/tree/path.h"
#include "diff_layers.h"
#include "dir_tree.h"
#include "layer_reader.h"
#include "lookup.h"
#include "manifests.h"

#define BATCH_BYTES (32 * MiB)
#define LOCAL_BATCH_FILES 256

struct batch {
	size_t first, end;
};

struct side {
	struct image *image; /* NULL for a directory */
	struct dir_tree *dir;
	struct report *report;
	bool *opened; /* for each layer */
	struct node_list tree;
	struct node_list unsure; /* files that only their content can tell from the other side's */
	struct digest *digests;
	struct {
		struct batch *items;
		size_t count, capacity;
	} batches;
};

static struct side side_of(struct image *image, struct report *report)
{
	struct side side = { .image = image, .report = report };

	if (!image)
		return side;
	side.opened = memory_zeroed(image->layer_count + 1, sizeof(bool));
	for (size_t i = 0; i < image->layer_count; i++)
		side.opened[i] = !layer_is_empty(&image->layers[i]);
	return side;
}

static void side_release(struct side *side)
{
	if (side->dir)
		dir_tree_close(side->dir);
	free(side->opened);
	free(side->digests);
	free(side->batches.items);
	node_list_release(&side->tree);
	node_list_release(&side->unsure);
}

static bool load_layer(void *context, size_t index, struct error *err)
{
	struct side *side = context;

	return !side->opened[index] || layer_reader_load(side->image->readers[index],
							 &(struct tar_scan){ .hash_files = true }, side->report, err);
}

/*
 * A shared layer that meets no changed one gives both images the same, and is not read. All that it can have in common
 * with a changed layer are directories, which lie above an end of its range.
 */
static bool load_image(struct side *side, struct error *err)
{
	const struct image *image = side->image;

	if (!pool_each(store_workers(image->store), image->layer_count, load_layer, side, err))
		return false;
	for (size_t i = 0; i < image->layer_count; i++) {
		const struct node_list *nodes =
			side->opened[i] ? layer_reader_load(image->readers[i], NULL, NULL, err) : NULL;

		for (size_t j = 0; nodes && j < nodes->count; j++)
			LIST_PUSH(&side->tree, nodes->items[j]);
		if (!nodes && (!node_list_add_ancestors(&side->tree, image->layers[i].first, i, err) ||
			       !node_list_add_ancestors(&side->tree, image->layers[i].last, i, err)))
			return false;
	}
	return true;
}

static bool load_side(struct side *side, const struct diff_side *given, struct error *err)
{
	if (!node_list_add_ancestors(&side->tree, "", 0, err))
		return false;
	if (side->image ? !load_image(side, err)
			: !(side->dir = dir_tree_open(given->dir, given->environment, side->report, &side->tree, err)))
		return false;
	node_list_overlay(&side->tree);
	return true;
}

/* Steps through both trees in path order. */
struct pairing {
	const struct side *before, *after;
	size_t i, j;
	struct node *a, *b; /* either may be NULL */
};

static bool next_pair(struct pairing *pair)
{
	pair->a = pair->i < pair->before->tree.count ? pair->before->tree.items[pair->i] : NULL;
	pair->b = pair->j < pair->after->tree.count ? pair->after->tree.items[pair->j] : NULL;
	int order = pair->a && pair->b ? path_compare(pair->a->path, pair->b->path) : 0;

	if (order < 0)
		pair->b = NULL;
	if (order > 0)
		pair->a = NULL;
	pair->i += pair->a != NULL;
	pair->j += pair->b != NULL;
	return pair->a || pair->b;
}

enum verdict {
	SAME,
	DIFFERENT,
	UNSURE,
};

static enum verdict compare_pair(const struct pairing *pair)
{
	const struct node *a = pair->a, *b = pair->b;
	const struct image *before = pair->before->image, *after = pair->after->image;

	if (a->type != b->type)
		return DIFFERENT;
	if (a->type == NODE_SYMLINK)
		return strcmp(a->target, b->target) == 0 ? SAME : DIFFERENT;
	if (a->type != NODE_FILE)
		return SAME;
	if (a->size != b->size || a->executable != b->executable)
		return DIFFERENT;
	if (!a->size || (before && after && layers_are_same(&before->layers[a->layer], &after->layers[b->layer])))
		return SAME;
	if (!a->sha256 || !b->sha256)
		return UNSURE;
	return digest_equal(a->sha256, b->sha256) ? SAME : DIFFERENT;
}

struct hashing {
	struct side *side;
	size_t first;
};

static bool hash_file(void *context, size_t index, struct reader *content, struct error *err)
{
	const struct hashing *hashing = context;
	struct node *file = hashing->side->unsure.items[hashing->first + index];
	struct digest *digest = &hashing->side->digests[hashing->first + index];

	file->sha256 = digest;
	REPORT_ADD(hashing->side->report, done_bytes, file->size);
	return hash_content(content, digest, err);
}

static bool hash_local(struct side *side, struct batch batch, struct error *err)
{
	for (size_t i = batch.first; i < batch.end; i++) {
		AUTO(reader) *content = dir_tree_read(side->dir, side->unsure.items[i], err);

		if (!content || !hash_file(&(struct hashing){ side }, i, content, err))
			return false;
	}
	return true;
}

static bool hash_batch(void *context, size_t index, struct error *err)
{
	struct side *side = context;
	struct batch batch = side->batches.items[index];
	struct node *const *files = side->unsure.items + batch.first;

	if (side->dir)
		return hash_local(side, batch, err);
	return layer_reader_visit(side->image->readers[files[0]->layer], files, batch.end - batch.first, hash_file,
				  &(struct hashing){ side, batch.first }, err);
}

static bool hash_unsure(struct side *side, struct error *err)
{
	const struct node_list *files = &side->unsure;
	size_t most = side->dir ? LOCAL_BATCH_FILES : SIZE_MAX;

	node_list_sort_by_position(&side->unsure);
	side->digests = memory_zeroed(files->count + 1, sizeof(*side->digests));
	for (size_t first = 0, end = 0; first < files->count; first = end) {
		for (uint64_t bytes = 0; end < files->count && bytes < BATCH_BYTES && end - first < most &&
					 files->items[end]->layer == files->items[first]->layer;
		     end++)
			bytes += files->items[end]->size;
		LIST_PUSH(&side->batches, ((struct batch){ first, end }));
	}
	return pool_each(side->dir ? machine_cores() : store_workers(side->image->store), side->batches.count,
			 hash_batch, side, err);
}

static uint64_t note_unsure(struct side *side, struct node *file)
{
	if (file->sha256)
		return 0;
	LIST_PUSH(&side->unsure, file);
	return file->size;
}

bool dataset_diff(const struct diff_side *before, const struct diff_side *after, struct report *report,
		  dataset_change_visitor *visit, void *context, struct error *err)
{
	SCOPED(side) a = side_of(before->image, report);
	SCOPED(side) b = side_of(after->image, report);
	uint64_t bytes = 0;

	if (a.image && b.image)
		diff_choose_layers(a.image, a.opened, b.image, b.opened);
	report_phase(report, "listing", 0);
	if (!load_side(&a, before, err) || !load_side(&b, after, err))
		return false;
	for (struct pairing pair = { .before = &a, .after = &b }; next_pair(&pair);)
		if (pair.a && pair.b && compare_pair(&pair) == UNSURE)
			bytes += note_unsure(&a, pair.a) + note_unsure(&b, pair.b);
	report_phase(report, "comparing", bytes);
	if (!hash_unsure(&a, err) || !hash_unsure(&b, err))
		return false;
	for (struct pairing pair = { .before = &a, .after = &b }; next_pair(&pair);) {
		if (!pair.a)
			visit(context, CHANGE_ADDED, pair.b);
		else if (!pair.b)
			visit(context, CHANGE_REMOVED, pair.a);
		else if (compare_pair(&pair) != SAME)
			visit(context, CHANGE_CHANGED, pair.b);
	}
	return true;
}
