#include <string.h>

#include "databake/layer/file_time.h"
#include "databake/layer/path_index.h"
#include "databake/tree/path.h"
#include "lookup.h"
#include "overlay_private.h"

#define SMALL_FILE_LIMIT MiB

struct overlay *overlay_open(const struct overlay_options *options)
{
	const struct image *image = options->image;
	struct overlay *overlay = NEW(struct overlay);

	overlay->image = image;
	overlay->blobs = options->blobs;
	overlay->file_reads = options->file_reads;
	overlay->filesystems = memory_zeroed(image->layer_count + 1, sizeof(*overlay->filesystems));
	overlay->memory = options->memory;
	overlay->domain = options->domain;
	overlay->indexed = image_has_path_index(image);
	dir_table_init(&overlay->dirs, image, options->dir_bytes);
	return overlay;
}

void overlay_close(struct overlay *overlay)
{
	for (size_t i = 0; i < overlay->image->layer_count; i++)
		if (overlay->filesystems[i])
			filesystem_close(overlay->filesystems[i]);
	dir_table_release(&overlay->dirs);
	free(overlay->filesystems);
	free(overlay);
}

bool overlay_keep_journal(struct overlay *overlay, int fd, struct error *err)
{
	return dir_table_keep_journal(&overlay->dirs, overlay->image, fd, err);
}

struct filesystem *overlay_layer(struct overlay *overlay, size_t layer, struct error *err)
{
	struct filesystem *present = overlay->filesystems[layer];

	if (present)
		return present;
	AUTO(filesystem) *opened = layer_filesystem(&overlay->image->layers[layer], overlay->blobs[layer], err);

	if (!opened) {
		layer_wrap_error(&overlay->image->layers[layer], err);
		return NULL;
	}
	filesystem_share_blocks(opened, overlay->memory, &overlay->image->layers[layer], overlay->domain);
	return atomic_compare_exchange_strong(&overlay->filesystems[layer], &present, opened) ? TAKE(opened) : present;
}

/* With no name, the layer's root. */
static bool find_in_layer(struct overlay *overlay, uint32_t layer, uint64_t dir, const char *name, struct node *node,
			  bool *found, struct error *err)
{
	struct filesystem *filesystem = overlay_layer(overlay, layer, err);

	if (!filesystem)
		return false;
	uint64_t id = filesystem->root;

	*found = true;
	if ((name && !filesystem->find(filesystem, dir, name, &id, found, err)) ||
	    (*found && !filesystem->stat(filesystem, id, node, err)))
		return layer_wrap_error(&overlay->image->layers[layer], err);
	node->layer = layer;
	return true;
}

static int by_falling_layer(const void *layer, const void *part)
{
	return (int)((const struct dir_part *)part)->layer - (int)*(const uint32_t *)layer;
}

bool overlay_resolve(struct overlay *overlay, struct dir *dir, struct dir_part *part, struct error *err)
{
	struct dir *parent = dir->parent;
	struct node node = { 0 };
	unsigned state = PART_KNOWN;
	bool found = false;

	if (part->state)
		return true;
	if (parent) {
		struct dir_part *above =
			bsearch(&part->layer, parent->parts, parent->part_count, sizeof(*part), by_falling_layer);

		if (!overlay_resolve(overlay, parent, above, err))
			return false;
		state |= above->state & PART_HIDES_LOWER;
		if (above->state & PART_PRESENT &&
		    !find_in_layer(overlay, part->layer, above->id, path_name(dir->path), &node, &found, err))
			return false;
	} else if (!find_in_layer(overlay, part->layer, 0, NULL, &node, &found, err)) {
		return false;
	}
	if (found && node.type == NODE_DIR)
		state |= PART_PRESENT;
	if (found && (node.type != NODE_DIR || node.opaque))
		state |= PART_HIDES_LOWER;
	part->id = node.id;
	part->state = state;
	return true;
}

bool overlay_ask_index(struct overlay *overlay, const char *path, bool **holds, struct error *err)
{
	size_t count = overlay->image->layer_count;

	*holds = NULL;
	if (!overlay->indexed)
		return true;
	const struct layer_info *last = &overlay->image->layers[count - 1];

	*holds = memory_zeroed(count, sizeof(bool));
	return path_index_lookup(overlay->blobs[count - 1], last->index_offset, path, *holds, count, err) ||
	       layer_wrap_error(last, err);
}

/* A member lies beneath the path, so the layer has that directory without being asked. */
static bool shows_dir(const struct layer_info *layer, const char *path)
{
	return layer->ours && (path_is_beneath(layer->first, path) || path_is_beneath(layer->last, path));
}

bool overlay_search(struct overlay *overlay, struct dir *dir, size_t parts, const char *path, struct node *node,
		    bool *found, struct error *err)
{
	AUTO_FREE bool *holds = NULL;

	*found = false;
	for (struct dir_part *part = dir->parts; !*found && part < dir->parts + parts; part++) {
		const struct layer_info *layer = &overlay->image->layers[part->layer];

		if ((holds && !holds[part->layer]) || !layer_may_affect(layer, path))
			continue;
		if (shows_dir(layer, path)) {
			*node = (struct node){ .type = NODE_DIR };
			*found = true;
			break;
		}
		if (!holds && dir->part_count > 1 && !overlay_ask_index(overlay, path, &holds, err))
			return false;
		if (holds && !holds[part->layer])
			continue;
		if (!overlay_resolve(overlay, dir, part, err) ||
		    (part->state & PART_PRESENT &&
		     !find_in_layer(overlay, part->layer, part->id, path_name(path), node, found, err)))
			return false;
		if (part->state & PART_HIDES_LOWER)
			break;
	}
	return true;
}

/* An image with no layers still has a root. */
static uint32_t time_of(const struct overlay *overlay, const struct node *node)
{
	return node->type == NODE_FILE ? layer_node_time(&overlay->image->layers[node->layer], node) : FILE_TIME_FIXED;
}

/* The number of a file or symlink is its layer and its id, so nothing need be kept of it. */
bool overlay_entry_of(struct overlay *overlay, struct dir *parent, const char *path, const struct node *node,
		      struct overlay_entry *entry, struct error *err)
{
	*entry = (struct overlay_entry){ .type = node->type, .mtime = time_of(overlay, node) };
	if (node->type == NODE_DIR) {
		entry->number = dir_table_hold(&overlay->dirs, overlay->image, parent, path, err);
		return entry->number != 0;
	}
	if (node->type == NODE_FILE || node->type == NODE_SYMLINK) {
		entry->number = (node->layer + 1ULL) << FILESYSTEM_ID_BITS | (node->id & ID_MASK);
		entry->size = node->size;
		entry->executable = node->executable;
	}
	return true;
}

bool overlay_find(struct overlay *overlay, uint64_t dir, const char *name, struct overlay_entry *entry,
		  struct error *err)
{
	struct dir *parent = dir_table_get(&overlay->dirs, dir, err);
	struct node node = { 0 };
	bool found;

	*entry = (struct overlay_entry){ 0 };
	if (!parent)
		return false;
	AUTO_FREE char *path = path_join(parent->path, name);

	/* The limit also ends a directory that contains itself. */
	if (strlen(path) > PATH_LENGTH_LIMIT)
		return true;
	if (!overlay_search(overlay, parent, parent->part_count, path, &node, &found, err) ||
	    (found && !overlay_entry_of(overlay, parent, path, &node, entry, err)))
		return error_wrap(err, "look up %s", path);
	return true;
}

static bool is_dir(uint64_t number)
{
	return number == OVERLAY_ROOT || number & DIR_BIT;
}

void overlay_forget(struct overlay *overlay, uint64_t number, uint64_t times)
{
	if (is_dir(number))
		dir_table_forget(&overlay->dirs, number, times);
}

uint64_t overlay_parent(struct overlay *overlay, uint64_t dir)
{
	struct error ignored;
	const struct dir *found = dir_table_get(&overlay->dirs, dir, &ignored);

	return found && found->parent ? found->parent->number : OVERLAY_ROOT;
}

struct filesystem *overlay_locate(struct overlay *overlay, uint64_t number, struct node *node, struct error *err)
{
	uint64_t layer = (number >> FILESYSTEM_ID_BITS) - 1;

	if (layer >= overlay->image->layer_count) {
		error_set(err, "no file has that number");
		return NULL;
	}
	struct filesystem *filesystem = overlay_layer(overlay, layer, err);

	if (filesystem && !filesystem->stat(filesystem, number & ID_MASK, node, err)) {
		layer_wrap_error(&overlay->image->layers[layer], err);
		return NULL;
	}
	node->layer = layer;
	return filesystem;
}

static bool read_by_copy(struct overlay *overlay, const struct node *file, struct byte_range range,
			 struct read_reply *reply, struct error *err)
{
	const struct file_read_ops *ops = overlay->file_reads;
	struct filesystem *filesystem = overlay->filesystems[file->layer];
	struct ranged *blob = overlay->blobs[file->layer];
	struct byte_range stored = { file->offset, file->size };

	if (ops && file->size <= SMALL_FILE_LIMIT &&
	    (!filesystem->locate(filesystem, file->id, &stored.offset, &stored.length, err) ||
	     (stored.length && !ops->will_read(blob, stored, err))))
		return false;
	AUTO_FREE char *data = memory_resize(NULL, range.length, 1);

	if (!filesystem->read_at(filesystem, file->id, data, range.length, range.offset, err))
		return false;
	reply->send(reply, &(struct iovec){ data, range.length }, 1);
	return true;
}

void overlay_read(struct overlay *overlay, const struct node *file, struct byte_range range, struct read_reply *reply)
{
	struct error err;

	if (overlay->file_reads && file->contiguous) {
		overlay->file_reads->read(overlay->blobs[file->layer], (struct byte_range){ file->offset, file->size },
					  (struct byte_range){ file->offset + range.offset, range.length }, reply);
	} else if (!read_by_copy(overlay, file, range, reply, &err)) {
		layer_wrap_error(&overlay->image->layers[file->layer], &err);
		reply->fail(reply, &err);
	}
}

bool overlay_stat(struct overlay *overlay, uint64_t number, struct overlay_entry *entry, struct error *err)
{
	struct node node = { .type = NODE_DIR };

	if (!is_dir(number) && !overlay_locate(overlay, number, &node, err))
		return false;
	*entry = (struct overlay_entry){ number, node.size, node.type, node.executable, time_of(overlay, &node) };
	return true;
}
