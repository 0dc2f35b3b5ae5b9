/* Compares what manifests, configs and annotations say with what a scan found. */
#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "layer_reader.h"
#include "lookup.h"
#include "scan.h"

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

static bool check_path_index(const struct scan *scan, size_t layer, struct error *err)
{
	AUTO_FREE bool *holds = memory_zeroed(scan->image->layer_count, sizeof(bool));
	const struct node_list *nodes = scan->layers[layer].nodes;

	for (size_t i = 1; i < nodes->count; i++) {
		const struct node *node = nodes->items[i];
		const struct node *shown = node->type == NODE_DIR ? node_list_find(&scan->tree, node->path) : node;

		if (!cancel_check(err) || !image_ask_path_index(scan->image, node->path, holds, err))
			return false;
		if (!holds[layer] || !shown || shown->type != node->type) {
			error_of_kind(err, ERROR_DAMAGED, "the path index is wrong about %s", node->path);
			return layer_reader_wrap_error(scan->image->readers[layer], err);
		}
	}
	return true;
}

bool scan_check_layer(const struct scan *scan, size_t layer, struct error *err)
{
	const struct scanned_layer *scanned = &scan->layers[layer];
	const struct layer_info *info = &scan->image->layers[layer];

	for (size_t i = 1; scanned->in_tar && i < scanned->nodes->count; i++) {
		if (!scanned->in_tar[i]) {
			error_of_kind(err, ERROR_DAMAGED, "its tar and EROFS readings disagree: the tar lacks %s",
				      scanned->nodes->items[i]->path);
			return layer_reader_wrap_error(scan->image->readers[layer], err);
		}
	}
	if (info->ours && !check_annotations(info, scanned->nodes, err))
		return layer_reader_wrap_error(scan->image->readers[layer], err);
	return !scan->has_tree || !image_has_path_index(scan->image) || check_path_index(scan, layer, err);
}

static bool same_node(const struct node *a, const struct node *b)
{
	if (strcmp(a->path, b->path) != 0 || a->type != b->type)
		return false;
	if (a->type == NODE_SYMLINK)
		return strcmp(a->target, b->target) == 0;
	return a->type != NODE_FILE || (a->executable == b->executable && digest_equal(a->sha256, b->sha256));
}

bool scan_check_sibling(const struct scan *scan, const struct scan *sibling, size_t layer, struct error *err)
{
	const struct node_list *ours = scan->layers[layer].nodes, *theirs = sibling->layers[layer].nodes;

	if (!ours || !theirs || scan->layers[layer].damaged || sibling->layers[layer].damaged)
		return true;
	for (size_t i = 0; i < MAX(ours->count, theirs->count); i++) {
		const struct node *a = i < ours->count ? ours->items[i] : theirs->items[i];
		const struct node *b = i < theirs->count ? theirs->items[i] : a;

		if (a == b || !same_node(a, b)) {
			error_of_kind(err, ERROR_DAMAGED, "it and the sibling's layer disagree about %s",
				      path_compare(a->path, b->path) < 0 ? a->path : b->path);
			return layer_reader_wrap_error(scan->image->readers[layer], err);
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

bool scan_check_counts(const struct scan *scan, const struct document *document, struct error *err)
{
	/* Tools that add a layer keep the annotations that were there. */
	for (size_t i = 0; i < scan->image->layer_count; i++)
		if (!scan->image->layers[i].ours)
			return true;
	return !scan->has_tree ||
	       (check_annotated_count(document, ANNOTATION_FILES, scan->totals.files, err) &&
		check_annotated_count(document, ANNOTATION_BYTES, scan->totals.bytes, err)) ||
	       error_wrap(err, "manifest %s", digest_format(&document->descriptor.digest).text);
}

bool scan_check_manifest(const struct scan *scan, const struct document *manifest, const json_t *config,
			 struct error *err)
{
	const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	size_t count = json_is_object(config) ? scan->image->layer_count : 0;

	if (json_array_size(diff_ids) != count)
		return error_of_kind(err, ERROR_DAMAGED, "the config has %zu diff_ids for %zu layers",
				     json_array_size(diff_ids), count);
	for (size_t i = 0; i < count; i++) {
		const char *text = json_string_value(json_array_get(diff_ids, i));
		const struct scanned_layer *layer = &scan->layers[i];
		struct digest claimed;

		if (layer->nodes &&
		    (!text || !digest_parse(&claimed, text) || !digest_equal(&claimed, &layer->diff_id))) {
			error_of_kind(err, ERROR_DAMAGED, "its content does not match its diff_id in the config");
			return layer_reader_wrap_error(scan->image->readers[i], err);
		}
	}
	return scan_check_counts(scan, manifest, err);
}
