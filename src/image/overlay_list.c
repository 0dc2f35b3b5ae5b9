/*
 * Lists a directory layer by layer, from the bottom up, leaving out each name that a higher layer has. A position is
 * then just a layer and a place in its directory, so a listing of any length keeps nothing between calls.
 */
#include <string.h>

#include "databake/tree/path.h"
#include "overlay_private.h"

struct listing {
	struct overlay *overlay;
	struct dir *dir;
	overlay_visitor *visit;
	void *context;
	bool stopped;

	size_t part;
	const struct layer_info *layer;
	uint64_t position; /* in that layer's directory */
	bool ends_first;   /* its range ends before that of any higher layer starts */
};

static bool ends_before_higher_layers(const struct listing *listing)
{
	for (size_t i = 0; i < listing->part; i++) {
		const struct layer_info *higher = &listing->overlay->image->layers[listing->dir->parts[i].layer];

		if (!higher->ours || path_compare(listing->layer->last, higher->first) >= 0)
			return false;
	}
	return listing->layer->ours;
}

/* Where ranges do not overlap, layers can share only the directories above their ends. */
static bool is_hidden(struct listing *listing, const char *path, bool *hidden, struct error *err)
{
	struct node node;

	*hidden = false;
	if (listing->ends_first && strncmp(path, listing->layer->last, MIN(strlen(path), LAYER_BOUND_LIMIT)) != 0)
		return true;
	return overlay_search(listing->overlay, listing->dir, listing->part, path, &node, hidden, err);
}

/* `filesystem` is NULL for a name that is known to be a directory. */
static bool offer(struct listing *listing, const char *name, struct filesystem *filesystem, uint64_t id,
		  struct error *err)
{
	AUTO_FREE char *path = path_join(listing->dir->path, name);
	uint32_t layer = listing->dir->parts[listing->part].layer;
	struct node node = { .type = NODE_DIR };
	struct overlay_entry entry;
	bool hidden = strlen(path) > PATH_LENGTH_LIMIT;

	if (!hidden && !is_hidden(listing, path, &hidden, err))
		return false;
	if (hidden)
		return true;
	if (filesystem && !filesystem->stat(filesystem, id, &node, err))
		return false;
	node.layer = layer;
	if (!overlay_entry_of(listing->overlay, listing->dir, path, &node, &entry, err))
		return false;
	uint64_t next = (layer + 1ULL) << FILESYSTEM_ID_BITS | (listing->position & ID_MASK);

	listing->stopped = entry.number && !listing->visit(listing->context, name, &entry, next);
	return !listing->stopped;
}

static bool visit_name(void *context, const char *name, uint64_t id, struct error *err)
{
	struct listing *listing = context;

	return offer(listing, name, listing->overlay->filesystems[listing->dir->parts[listing->part].layer], id, err);
}

/* The subdirectory that holds the layer's whole range, if there is one, as a new string. */
static char *only_subdir(const struct layer_info *layer, const char *dir)
{
	if (!layer->ours || !path_is_beneath(layer->first, dir))
		return NULL;
	const char *name = layer->first + strlen(dir) + (*dir ? 1 : 0);
	size_t length = strcspn(name, "/");

	if (!name[length] || strncmp(layer->first, layer->last, name + length + 1 - layer->first) != 0 ||
	    (length <= 2 && strspn(name, ".") == length))
		return NULL;
	return string_copy_n(name, length);
}

static bool list_part(struct listing *listing, struct error *err)
{
	struct dir_part *part = &listing->dir->parts[listing->part];
	AUTO_FREE char *subdir = only_subdir(listing->layer, listing->dir->path);

	listing->ends_first = ends_before_higher_layers(listing);
	if (subdir)
		return listing->position++ || offer(listing, subdir, NULL, 0, err);
	if (!overlay_resolve(listing->overlay, listing->dir, part, err))
		return false;
	struct filesystem *filesystem = listing->overlay->filesystems[part->layer];

	return !(part->state & PART_PRESENT) ||
	       filesystem->list(filesystem, part->id, &listing->position, visit_name, listing, err) ||
	       (!listing->stopped && layer_wrap_error(listing->layer, err));
}

/* How many of the directory's parts can show. Among our own layers, a directory is never hidden. */
static bool count_shown(struct overlay *overlay, struct dir *dir, size_t *count, struct error *err)
{
	size_t foreign_end = dir->part_count;

	while (foreign_end && overlay->image->layers[dir->parts[foreign_end - 1].layer].ours)
		foreign_end--;
	*count = dir->part_count;
	for (size_t i = 0; i < MIN(foreign_end, *count - 1); i++) {
		if (!overlay_resolve(overlay, dir, &dir->parts[i], err))
			return false;
		if (dir->parts[i].state & PART_HIDES_LOWER)
			*count = i + 1;
	}
	return true;
}

static bool list_parts(struct listing *listing, uint64_t position, struct error *err)
{
	struct overlay *overlay = listing->overlay;
	struct dir *dir = listing->dir;
	AUTO_FREE bool *holds = NULL;
	size_t count;

	if (!count_shown(overlay, dir, &count, err) ||
	    (dir->parent && count > 1 && !overlay_ask_index(overlay, dir->path, &holds, err)))
		return false;
	while (count--) {
		uint64_t layer = dir->parts[count].layer, from = position >> FILESYSTEM_ID_BITS;

		if (layer + 1 < from || (holds && !holds[layer]))
			continue;
		listing->part = count;
		listing->layer = &overlay->image->layers[layer];
		listing->position = layer + 1 == from ? position & ID_MASK : 0;
		if (!list_part(listing, err))
			return listing->stopped;
	}
	return true;
}

bool overlay_list(struct overlay *overlay, uint64_t dir, uint64_t position, overlay_visitor *visit, void *context,
		  struct error *err)
{
	struct listing listing = { overlay, dir_table_get(&overlay->dirs, dir, err), visit, context };

	return listing.dir && (list_parts(&listing, position, err) || error_wrap(err, "list /%s", listing.dir->path));
}
