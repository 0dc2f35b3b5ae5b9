#include <string.h>

#include "databake/base/text.h"
#include "databake/layer/squashfs.h"
#include "databake/tree/path.h"
#include "layer_private.h"

/* Metadata this small costs less to fetch whole than to search. */
#define SMALL_METADATA (192 * KiB)
#define SHORT_DIGEST_LENGTH 19

bool layer_is_packed(const struct layer_info *layer)
{
	return layer->check.chunk && layer->compression[0];
}

enum layer_kind layer_kind(const struct layer_info *layer)
{
	const char *type = layer->blob.media_type;
	bool compressed = text_ends_with(type, "gzip") || text_ends_with(type, "zstd");

	if (text_ends_with(type, "+encrypted"))
		return LAYER_UNREADABLE;
	if (layer_is_packed(layer) ||
	    (!compressed && (layer->check.chunk || strstr(type, "erofs") || strstr(type, "squashfs"))))
		return LAYER_FILESYSTEM;
	return strstr(type, ".tar") || strstr(type, "-tar") ? LAYER_TAR : LAYER_UNREADABLE;
}

bool layer_is_empty(const struct layer_info *layer)
{
	return layer->ours && !layer->last[0];
}

struct layer_reader *layer_reader_new(struct store *store, const struct layer_info *layer, size_t position,
				      struct image_limits *limits)
{
	struct layer_reader *self = NEW(struct layer_reader);

	self->store = store;
	self->info = *layer;
	if (layer_kind(layer) != LAYER_FILESYSTEM)
		self->info.check.chunk = 0;
	self->position = position;
	self->limits = limits;
	pthread_mutex_init(&self->lock, NULL);
	return self;
}

void layer_reader_close(struct layer_reader *layer)
{
	if (layer->filesystem)
		filesystem_close(layer->filesystem);
	if (layer->blob)
		checked_blob_close(layer->blob);
	node_list_release(&layer->listing);
	pthread_mutex_destroy(&layer->lock);
	free(layer);
}

bool layer_wrap_error(const struct layer_info *layer, struct error *err)
{
	/* To those who ask for a path, ERROR_MISSING would say that the image has no such file. */
	if (err->kind == ERROR_MISSING)
		err->kind = ERROR_DAMAGED;
	AUTO_FREE char *name =
		string_format("layer %.*s", SHORT_DIGEST_LENGTH, digest_format(&layer->blob.digest).text);

	return !strstr(err->message, name) && error_wrap(err, "%s", name);
}

bool layer_reader_wrap_error(const struct layer_reader *layer, struct error *err)
{
	return layer_wrap_error(&layer->info, err);
}

static struct reader *open_stored(void *context, struct byte_range range, double deadline, struct error *err)
{
	struct layer_reader *layer = context;

	(void)deadline;
	return store_read_blob(layer->store, &layer->info.blob, range.offset, range.length, err);
}

static bool open_blob(struct layer_reader *layer, struct error *err)
{
	if (!layer->blob)
		layer->blob = checked_blob_open(&layer->info, (struct blob_origin){ open_stored, layer }, err);
	return layer->blob != NULL;
}

struct checked_blob *layer_reader_blob(struct layer_reader *layer, struct error *err)
{
	pthread_mutex_lock(&layer->lock);
	bool ok = open_blob(layer, err) || layer_reader_wrap_error(layer, err);

	pthread_mutex_unlock(&layer->lock);
	return ok ? layer->blob : NULL;
}

static bool prefetch_metadata(struct layer_reader *layer, uint64_t limit, struct error *err)
{
	const struct layer_info *info = &layer->info;
	uint64_t end = info->index_offset ? info->index_offset : info->check.offset;

	if (!info->check.chunk || info->metadata_offset >= end || end - info->metadata_offset > limit)
		return true;
	return checked_blob_prefetch(layer->blob, info->metadata_offset, end - info->metadata_offset, err);
}

bool layer_is_squashfs(const struct layer_info *layer)
{
	return strstr(layer->blob.media_type, "squashfs") != NULL;
}

struct filesystem *layer_filesystem(const struct layer_info *layer, struct ranged *bytes, struct error *err)
{
	return layer_is_squashfs(layer) ? squashfs_open(bytes, err) : erofs_open(bytes, err);
}

static bool open_filesystem(struct layer_reader *layer, struct report *progress, struct error *err)
{
	if (!checked_blob_ensure_table(layer->blob, progress, err))
		return false;
	layer->filesystem = layer_filesystem(&layer->info, checked_blob_ranged(layer->blob), err);
	if (layer->filesystem && layer->limits)
		filesystem_share_blocks(layer->filesystem, image_limits_blocks(layer->limits), &layer->info, NULL);
	return layer->filesystem && prefetch_metadata(layer, SMALL_METADATA, err);
}

static bool charge_names(struct layer_reader *layer, const struct node_list *names, struct error *err)
{
	return !layer->limits ||
	       image_limits_charge(layer->limits, layer->position, (struct layer_cost){ .names = names->bytes }, err);
}

/* Whoever loads a layer goes on to read all its files. */
static bool charge_content(struct layer_reader *layer, struct error *err)
{
	struct layer_cost cost = { 0 };

	if (!layer->limits)
		return true;
	for (size_t i = 0; i < layer->listing.count; i++)
		if (layer->listing.items[i]->type == NODE_FILE)
			cost.content += MIN(layer->listing.items[i]->size, UINT64_MAX - cost.content);
	return image_limits_charge(layer->limits, layer->position, cost, err);
}

static bool scan_tar(struct layer_reader *layer, const struct tar_scan *scan, struct report *progress,
		     struct error *err)
{
	AUTO(reader) *whole = checked_blob_learn(layer->blob, progress, err);
	const struct tar_scan plain = { 0 };

	layer->loaded =
		whole &&
		tar_list(whole, layer->info.blob.size, layer->position, scan ? scan : &plain, &layer->listing, err) &&
		charge_names(layer, &layer->listing, err);
	if (!layer->loaded)
		node_list_release(&layer->listing);
	return layer->loaded;
}

/* Leaves the layer with a filesystem or a listing. Needs the lock. */
static bool open_locked(struct layer_reader *layer, const struct tar_scan *scan, struct report *progress,
			struct error *err)
{
	enum layer_kind kind = layer_kind(&layer->info);

	if (kind == LAYER_TAR ? layer->loaded : layer->filesystem != NULL)
		return true;
	if (kind == LAYER_UNREADABLE)
		return error_set(err, "this version cannot read layers of the type %s", layer->info.blob.media_type);
	if (!open_blob(layer, err))
		return false;
	return kind == LAYER_TAR ? scan_tar(layer, scan, progress, err) : open_filesystem(layer, progress, err);
}

/* `parent` is NULL for the root. */
static bool find_child(struct layer_reader *layer, const struct node *parent, const char *path, struct node_list *owner,
		       struct node **child, struct error *err)
{
	struct filesystem *filesystem = layer->filesystem;
	bool found = true;

	if (!filesystem) {
		*child = node_list_find(&layer->listing, path);
		return true;
	}
	uint64_t id = filesystem->root;

	*child = NULL;
	if (parent && !filesystem->find(filesystem, parent->id, path_name(path), &id, &found, err))
		return false;
	if (!found)
		return true;
	*child = filesystem_add(filesystem, id, &(struct node){ .path = path, .layer = layer->position }, owner, err);
	if (*child && !parent && (*child)->type != NODE_DIR)
		return error_of_kind(err, ERROR_DAMAGED, "the root is not a directory");
	return *child != NULL;
}

static bool descend(struct layer_reader *layer, const char *path, struct node_list *owner, struct probe *probe,
		    struct error *err)
{
	SCOPED(buffer) prefix = { 0 };
	struct node *node = NULL;

	*probe = (struct probe){ 0 };
	while (find_child(layer, node, buffer_text(&prefix), owner, &node, err)) {
		const char *rest = path + prefix.size;

		if (!node)
			return true;
		probe->hides_lower |= node->opaque || node->type != NODE_DIR;
		if (!*rest && node->type != NODE_WHITEOUT)
			probe->node = node;
		if (!*rest || node->type != NODE_DIR)
			return true;
		buffer_add(&prefix, rest, 1 + strcspn(rest + 1, "/"));
	}
	return false;
}

bool layer_reader_probe(struct layer_reader *layer, const char *path, struct node_list *owner, struct probe *probe,
			struct error *err)
{
	pthread_mutex_lock(&layer->lock);
	bool ok = open_locked(layer, NULL, NULL, err);

	pthread_mutex_unlock(&layer->lock);
	return (ok && descend(layer, path, owner, probe, err)) || layer_reader_wrap_error(layer, err);
}

static bool walk(struct layer_reader *layer, const struct node *dir, bool recursive, struct node_list *into,
		 struct error *err)
{
	bool everything = recursive && !dir->path[0];
	bool ok = (!everything || prefetch_metadata(layer, UINT64_MAX, err)) &&
		  filesystem_walk(layer->filesystem, dir, recursive, into, err) && charge_names(layer, into, err);

	/* Otherwise the caches of a hundred layers would add up. */
	checked_blob_drop_cache(layer->blob);
	return ok;
}

bool layer_reader_list(struct layer_reader *layer, struct node *dir, bool recursive, struct node_list *into,
		       struct error *err)
{
	const struct node_list *all = &layer->listing;
	size_t length = strlen(dir->path);

	LIST_PUSH(into, dir);
	if (layer->filesystem)
		return walk(layer, dir, recursive, into, err) || layer_reader_wrap_error(layer, err);
	for (size_t i = node_list_position(all, dir->path) + 1;
	     i < all->count && path_is_beneath(all->items[i]->path, dir->path); i++)
		if (recursive || !strchr(all->items[i]->path + length + 1, '/'))
			LIST_PUSH(into, all->items[i]);
	return true;
}

const struct node_list *layer_reader_load(struct layer_reader *layer, const struct tar_scan *scan,
					  struct report *progress, struct error *err)
{
	struct node *root;

	pthread_mutex_lock(&layer->lock);
	if (open_locked(layer, scan, progress, err) && !layer->loaded) {
		node_list_release(&layer->listing);
		layer->loaded = find_child(layer, NULL, "", &layer->listing, &root, err) &&
				walk(layer, root, true, &layer->listing, err);
	}
	bool ok = (layer->loaded && charge_content(layer, err)) || layer_reader_wrap_error(layer, err);

	pthread_mutex_unlock(&layer->lock);
	return ok ? &layer->listing : NULL;
}

void layer_reader_free_caches(struct layer_reader *layer)
{
	if (!layer->filesystem)
		return;
	filesystem_close(TAKE(layer->filesystem));
	checked_blob_drop_cache(layer->blob);
}
