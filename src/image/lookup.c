/* Paths in the stacked layers. */
#include "lookup.h"

#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/layer/path_index.h"
#include "databake/tree/path.h"
#include "databake/tree/resolve.h"
#include "layer_reader.h"
#include "manifests.h"

bool layer_may_affect(const struct layer_info *layer, const char *path)
{
	if (!layer->ours)
		return true;
	/* A file or symlink above the path hides it. Unless the range covers the path too, that is its last member. */
	return !layer_is_empty(layer) && (layer_may_hold(layer, path) || path_is_beneath(path, layer->last));
}

bool image_has_path_index(const struct image *image)
{
	if (!image->layer_count)
		return false;
	const struct layer_info *last = &image->layers[image->layer_count - 1];

	for (size_t i = 0; i < image->layer_count; i++)
		if (!image->layers[i].ours)
			return false;
	return last->index_offset && last->check.chunk && layer_kind(last) == LAYER_FILESYSTEM;
}

bool image_ask_path_index(struct image *image, const char *path, bool *holds, struct error *err)
{
	size_t last = image->layer_count - 1;
	struct checked_blob *blob = layer_reader_blob(image->readers[last], err);

	memset(holds, 0, image->layer_count * sizeof(*holds));
	return blob && (path_index_lookup(checked_blob_ranged(blob), image->layers[last].index_offset, path, holds,
					  image->layer_count, err) ||
			layer_reader_wrap_error(image->readers[last], err));
}

bool image_choose_layers(struct image *image, const char *path, bool *opens, struct error *err)
{
	size_t candidates = 0;

	for (size_t i = 0; i < image->layer_count; i++) {
		opens[i] = layer_may_affect(&image->layers[i], path);
		candidates += opens[i];
	}
	if (candidates < 2 || !*path || !image_has_path_index(image))
		return true;
	if (!image_ask_path_index(image, path, opens, err))
		return false;
	for (size_t i = 0; i < image->layer_count; i++)
		opens[i] = opens[i] && layer_may_affect(&image->layers[i], path);
	return true;
}

bool node_list_add_ancestors(struct node_list *listing, const char *path, uint32_t layer, struct error *err)
{
	for (const char *end = path; end; end = *end ? strchr(end + 1, '/') : NULL) {
		AUTO_FREE char *dir = string_copy_n(path, end - path);
		struct node node = { .path = dir, .layer = layer, .type = NODE_DIR };

		if (!node_list_add(listing, &node, UINT64_MAX, err))
			return false;
	}
	return true;
}

/* Both ends of the range lie beneath the directory, so the layer has it without being asked. */
static bool lies_within(const struct layer_info *layer, const char *dir)
{
	return layer->ours && path_is_beneath(layer->first, dir) && path_is_beneath(layer->last, dir);
}

/* A clean path, with no symlink followed. *found is NULL when it is absent. */
static bool find_exactly(struct image *image, const char *path, struct node_list *owner, const struct node **found,
			 struct error *err)
{
	AUTO_FREE bool *opens = memory_zeroed(image->layer_count + 1, sizeof(bool));
	SCOPED(node_list) passed = { 0 };
	struct node dir = { .path = path, .type = NODE_DIR };
	struct probe probe = { .node = *path ? NULL : &dir };

	if (!cancel_check(err) || !image_choose_layers(image, path, opens, err))
		return false;
	for (size_t i = image->layer_count; !probe.node && !probe.hides_lower && i-- > 0;) {
		if (opens[i] && lies_within(&image->layers[i], path))
			probe.node = &dir;
		else if (opens[i] && !layer_reader_probe(image->readers[i], path, &passed, &probe, err))
			return false;
	}
	*found = probe.node ? node_list_add(owner, probe.node, UINT64_MAX, err) : NULL;
	return *found || !probe.node;
}

/* The node at the longest part of a clean path that exists. Every part above that one exists too. */
static const struct node *find_deepest(struct image *image, const char *path, struct node_list *owner,
				       struct error *err)
{
	size_t length = strlen(path), count = 1;
	AUTO_FREE size_t *ends = memory_zeroed(length + 2, sizeof(size_t));
	const struct node *deepest = NULL, *node;

	for (size_t i = 1; i <= length; i++)
		if (path[i] == '/' || !path[i])
			ends[count++] = i;
	for (size_t low = 0, high = count, next = count - 1; low < high; next = low + (high - low) / 2) {
		AUTO_FREE char *prefix = string_copy_n(path, ends[next]);

		if (!find_exactly(image, prefix, owner, &node, err))
			return NULL;
		if (node) {
			deepest = node;
			low = next + 1;
		} else {
			high = next;
		}
	}
	return deepest;
}

/* The state of image_find(). */
struct search {
	struct image *image;
	const char *wanted;
	struct node_list owner;
	const struct node *deepest; /* of the latest lookup; all above it are directories */
	bool met_symlink;
};

static void search_release(struct search *search)
{
	node_list_release(&search->owner);
}

/* Looks up the parts after `path` along with it, so that only the layers which may hold the whole are opened. */
static bool look_ahead(struct search *search, const char *path, const char *rest, struct error *err)
{
	AUTO_FREE char *whole = string_format("%s/%s", path, rest ? rest : "");
	char *up = strstr(whole + strlen(path), "/..");

	if (up)
		*up = '\0';
	node_list_release(&search->owner);
	search->deepest = path_clean(whole, err) ? find_deepest(search->image, whole, &search->owner, err) : NULL;
	return search->deepest != NULL;
}

static bool is_known(const struct search *search, const char *path)
{
	return search->deepest &&
	       (strcmp(search->deepest->path, path) == 0 || path_is_beneath(search->deepest->path, path));
}

static bool absent(const struct search *search, struct error *err)
{
	return error_of_kind(err, ERROR_MISSING, "the image has no %s%s", search->wanted,
			     search->met_symlink ? ": a symlink on the way dangles" : "");
}

static bool look_up(void *context, const char *path, const char *rest, struct path_info *info, struct error *err)
{
	struct search *search = context;

	if (!is_known(search, path) && !look_ahead(search, path, rest, err))
		return false;
	if (!is_known(search, path))
		return absent(search, err);
	const struct node *node = search->deepest;

	info->is_directory = node->type == NODE_DIR || strcmp(node->path, path) != 0;
	if (!info->is_directory && node->type == NODE_SYMLINK) {
		info->target = string_copy(node->target);
		search->met_symlink = true;
	}
	return true;
}

const struct node *image_find(struct image *image, const char *path, bool follow, struct node_list *owner,
			      struct error *err)
{
	SCOPED(search) search = { image, path };
	const struct resolver resolver = { look_up, &search, .in_root = true, .no_follow = !follow };
	AUTO_FREE char *resolved = resolve_path(&resolver, "", path, err);

	if (!resolved) {
		if (err->errnum == ELOOP)
			error_of_kind(err, ERROR_MISSING, "%s leads into a loop of symlinks", path);
		else if (err->errnum == ENOTDIR)
			absent(&search, err);
		return NULL;
	}
	if ((!search.deepest || strcmp(search.deepest->path, resolved) != 0) &&
	    !look_ahead(&search, resolved, NULL, err))
		return NULL;
	return node_list_add(owner, search.deepest, UINT64_MAX, err);
}

struct layer_part {
	struct node_list passed, nodes;
	bool hides_lower;
};

struct dir_query {
	struct image *image;
	const char *dir;
	bool recursive;
	bool *opens;
	struct layer_part *parts;
};

static bool list_layer(void *context, size_t index, struct error *err)
{
	struct dir_query *query = context;
	const struct layer_info *info = &query->image->layers[index];
	struct layer_reader *layer = query->image->readers[index];
	struct layer_part *part = &query->parts[index];
	struct probe probe;

	if (!query->opens[index])
		return true;
	/* A layer that lies within one subdirectory adds only that name, which its range gives away. */
	if (!query->recursive && lies_within(info, query->dir)) {
		const char *slash = strchr(info->first + strlen(query->dir) + 1, '/');
		AUTO_FREE char *child = slash ? string_copy_n(info->first, slash - info->first) : NULL;
		struct node node = { .path = query->dir, .layer = index, .type = NODE_DIR };

		if (child && lies_within(info, child)) {
			if (!node_list_add(&part->nodes, &node, UINT64_MAX, err))
				return false;
			node.path = child;
			return node_list_add(&part->nodes, &node, UINT64_MAX, err) != NULL;
		}
	}
	if (!layer_reader_probe(layer, query->dir, &part->passed, &probe, err))
		return false;
	part->hides_lower = probe.hides_lower;
	return !probe.node || probe.node->type != NODE_DIR ||
	       layer_reader_list(layer, probe.node, query->recursive, &part->nodes, err);
}

bool image_list(struct image *image, const struct node *dir, bool recursive, struct node_list *into, struct error *err)
{
	AUTO_FREE bool *opens = memory_zeroed(image->layer_count + 1, sizeof(bool));
	AUTO_FREE struct layer_part *parts = memory_zeroed(image->layer_count + 1, sizeof(*parts));
	struct dir_query query = { image, dir->path, recursive, opens, parts };
	bool ok = image_choose_layers(image, dir->path, opens, err) &&
		  pool_each(store_workers(image->store), image->layer_count, list_layer, &query, err);
	size_t lowest = 0;

	for (size_t i = 0; i < image->layer_count; i++)
		if (parts[i].hides_lower)
			lowest = i;
	for (size_t i = 0; i < image->layer_count; i++) {
		if (ok && i >= lowest) {
			arena_merge(&into->arena, &parts[i].passed.arena);
			node_list_take(into, &parts[i].nodes);
		}
		node_list_release(&parts[i].passed);
		node_list_release(&parts[i].nodes);
	}
	node_list_overlay(into);
	return ok && (into->count || node_list_add(into, dir, UINT64_MAX, err));
}
