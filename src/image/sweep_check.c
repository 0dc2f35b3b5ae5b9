/* What manifests, configs and annotations say, against what a sweep found. */
#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "layer_reader.h"
#include "lookup.h"
#include "sweep.h"

static bool check_count(const char *key, uint64_t claimed, uint64_t found, struct error *err)
{
	return claimed == found ||
	       error_of_kind(err, ERROR_DAMAGED, "%s is %" PRIu64 ", but there are %" PRIu64, key, claimed, found);
}

/* Lookups skip layers on the word of their ranges, so a range that lies would make `cat` differ from a mount. */
static bool check_annotations(const struct layer_info *info, const struct node_list *nodes, struct error *err)
{
	struct dataset_totals totals;

	for (size_t i = 0; i < nodes->count; i++) {
		const struct node *node = nodes->items[i];
		bool holds_members = i + 1 < nodes->count && path_is_beneath(nodes->items[i + 1]->path, node->path);

		if (node->opaque || node->type == NODE_WHITEOUT)
			return error_of_kind(err, ERROR_DAMAGED, "it has a whiteout at %s", node->path);
		if (i && !holds_members &&
		    (layer_is_empty(info) || path_compare(node->path, info->first) < 0 ||
		     !layer_may_hold(info, node->path)))
			return error_of_kind(err, ERROR_DAMAGED, "%s lies outside the range that it claims",
					     node->path);
	}
	node_list_count_files(nodes, &totals.files, &totals.bytes);
	return check_count(ANNOTATION_FILES, info->files, totals.files, err) &&
	       check_count(ANNOTATION_BYTES, info->bytes, totals.bytes, err);
}

static bool check_path_index(const struct sweep *sweep, size_t layer, struct error *err)
{
	AUTO_FREE bool *holds = memory_zeroed(sweep->image->layer_count, sizeof(bool));
	const struct node_list *nodes = sweep->layers[layer].nodes;

	for (size_t i = 1; i < nodes->count; i++) {
		const struct node *node = nodes->items[i];
		const struct node *shown = node->type == NODE_FOLDER ? node_list_find(&sweep->tree, node->path) : node;

		if (!cancel_check(err) || !image_ask_path_index(sweep->image, node->path, holds, err))
			return false;
		if (!holds[layer] || !shown || shown->type != node->type) {
			error_of_kind(err, ERROR_DAMAGED, "the path index is wrong about %s", node->path);
			return layer_reader_blame(sweep->image->readers[layer], err);
		}
	}
	return true;
}

bool sweep_check_layer(const struct sweep *sweep, size_t layer, struct error *err)
{
	const struct swept_layer *swept = &sweep->layers[layer];
	const struct layer_info *info = &sweep->image->layers[layer];

	for (size_t i = 1; swept->in_tar && i < swept->nodes->count; i++) {
		if (!swept->in_tar[i]) {
			error_of_kind(err, ERROR_DAMAGED, "its tar and EROFS readings disagree: the tar lacks %s",
				      swept->nodes->items[i]->path);
			return layer_reader_blame(sweep->image->readers[layer], err);
		}
	}
	if (info->ours && !check_annotations(info, swept->nodes, err))
		return layer_reader_blame(sweep->image->readers[layer], err);
	return !sweep->has_tree || !image_has_path_index(sweep->image) || check_path_index(sweep, layer, err);
}

static bool same_node(const struct node *a, const struct node *b)
{
	if (strcmp(a->path, b->path) != 0 || a->type != b->type)
		return false;
	if (a->type == NODE_SYMLINK)
		return strcmp(a->target, b->target) == 0;
	return a->type != NODE_FILE || (a->executable == b->executable && digest_equal(a->sha256, b->sha256));
}

bool sweep_check_twins(const struct sweep *sweep, const struct sweep *sibling, size_t layer, struct error *err)
{
	const struct node_list *ours = sweep->layers[layer].nodes, *theirs = sibling->layers[layer].nodes;

	if (!ours || !theirs || sweep->layers[layer].damaged || sibling->layers[layer].damaged)
		return true;
	for (size_t i = 0; i < MAX(ours->count, theirs->count); i++) {
		const struct node *a = i < ours->count ? ours->items[i] : theirs->items[i];
		const struct node *b = i < theirs->count ? theirs->items[i] : a;

		if (a == b || !same_node(a, b)) {
			error_of_kind(err, ERROR_DAMAGED, "it and the sibling's layer disagree about %s",
				      path_compare(a->path, b->path) < 0 ? a->path : b->path);
			return layer_reader_blame(sweep->image->readers[layer], err);
		}
	}
	return true;
}

static bool check_annotated_count(const struct document *document, const char *key, uint64_t found, struct error *err)
{
	const char *text = manifest_annotation(document->json, key);
	uint64_t claimed;

	if (text && !text_to_u64(text, &claimed))
		return error_of_kind(err, ERROR_DAMAGED, "%s is not a number", key);
	return !text || check_count(key, claimed, found, err);
}

bool sweep_check_counts(const struct sweep *sweep, const struct document *document, struct error *err)
{
	/* Tools that add a layer keep the annotations that were there. */
	for (size_t i = 0; i < sweep->image->layer_count; i++)
		if (!sweep->image->layers[i].ours)
			return true;
	return !sweep->has_tree ||
	       (check_annotated_count(document, ANNOTATION_FILES, sweep->totals.files, err) &&
		check_annotated_count(document, ANNOTATION_BYTES, sweep->totals.bytes, err)) ||
	       error_wrap(err, "manifest %s", digest_format(&document->descriptor.digest).text);
}

bool sweep_check_manifest(const struct sweep *sweep, const struct document *manifest, const json_t *config,
			  struct error *err)
{
	const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	size_t count = json_is_object(config) ? sweep->image->layer_count : 0;

	if (json_array_size(diff_ids) != count)
		return error_of_kind(err, ERROR_DAMAGED, "the config has %zu diff_ids for %zu layers",
				     json_array_size(diff_ids), count);
	for (size_t i = 0; i < count; i++) {
		const char *text = json_string_value(json_array_get(diff_ids, i));
		const struct swept_layer *layer = &sweep->layers[i];
		struct digest claimed;

		if (layer->nodes &&
		    (!text || !digest_parse(&claimed, text) || !digest_equal(&claimed, &layer->diff_id))) {
			error_of_kind(err, ERROR_DAMAGED, "its content does not match its diff_id in the config");
			return layer_reader_blame(sweep->image->readers[i], err);
		}
	}
	return sweep_check_counts(sweep, manifest, err);
}
