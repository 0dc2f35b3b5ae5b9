#include "databake/layer/filesystem.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/tree/path.h"

void filesystem_share_blocks(struct filesystem *filesystem, struct memory_cache *memory, const struct layer_info *layer,
			     const char *domain)
{
	cache_partition_close(filesystem->blocks);
	/* The media type decides how the bytes are read. */
	filesystem->blocks = cache_partition_open(memory, layer, layer->blob.media_type, domain);
}

void filesystem_close(struct filesystem *filesystem)
{
	cache_partition_close(filesystem->blocks);
	filesystem->close(filesystem);
}

char *filesystem_target(struct filesystem *filesystem, const struct node *link, struct error *err)
{
	if (link->size && link->size <= PATH_LENGTH_LIMIT) {
		AUTO_FREE char *target = memory_zeroed(1, link->size + 1);

		if (!filesystem->read_at(filesystem, link->id, target, link->size, 0, err))
			return NULL;
		if (strlen(target) == link->size)
			return TAKE(target);
	}
	error_of_kind(err, ERROR_DAMAGED, "the symlink %s has no valid target", link->path);
	return NULL;
}

struct node *filesystem_add(struct filesystem *filesystem, uint64_t id, const struct node *place,
			    struct node_list *into, struct error *err)
{
	AUTO_FREE char *target = NULL;
	struct node node;

	if (!filesystem->stat(filesystem, id, &node, err))
		return NULL;
	node.path = place->path;
	node.layer = place->layer;
	if (node.type == NODE_SYMLINK) {
		node.target = target = filesystem_target(filesystem, &node, err);
		if (!target)
			return NULL;
	}
	return node_list_add(into, &node, filesystem->size, err);
}

struct walk {
	struct filesystem *filesystem;
	struct node_list *into;
	bool recursive;
	uint64_t unread; /* directories cannot share bytes, so together they fit in the image */
	struct buffer path;
};

struct level {
	struct walk *walk;
	const struct node *dir;
	const struct level *parent;
};

static bool walk_dir(struct level *level, struct error *err);

static bool visit_name(void *context, const char *name, uint64_t id, struct error *err)
{
	struct level *level = context;
	struct walk *walk = level->walk;

	buffer_truncate(&walk->path, 0);
	buffer_add_string(&walk->path, level->dir->path);
	if (walk->path.size)
		buffer_add_char(&walk->path, '/');
	buffer_add_string(&walk->path, name);
	if (walk->path.size > PATH_LENGTH_LIMIT)
		return error_set(err, "a path is longer than %d bytes: %s", PATH_LENGTH_LIMIT, walk->path.data);
	struct node place = { .path = walk->path.data, .layer = level->dir->layer };
	const struct node *node =
		cancel_check(err) ? filesystem_add(walk->filesystem, id, &place, walk->into, err) : NULL;

	if (!node || node->type != NODE_DIR || !walk->recursive)
		return node != NULL;
	return walk_dir(&(struct level){ walk, node, level }, err);
}

static bool walk_dir(struct level *level, struct error *err)
{
	struct walk *walk = level->walk;
	const struct node *dir = level->dir;

	for (const struct level *above = level->parent; above; above = above->parent)
		if (above->dir->id == dir->id)
			return error_of_kind(err, ERROR_DAMAGED, "the directory %s contains itself", dir->path);
	if (dir->size > walk->unread)
		return error_of_kind(err, ERROR_DAMAGED, "the directories list more names than the layer can hold");
	walk->unread -= dir->size;
	return walk->filesystem->list(walk->filesystem, dir->id, &(uint64_t){ 0 }, visit_name, level, err);
}

bool filesystem_walk(struct filesystem *filesystem, const struct node *dir, bool recursive, struct node_list *into,
		     struct error *err)
{
	struct walk walk = {
		.filesystem = filesystem, .into = into, .recursive = recursive, .unread = filesystem->size
	};
	bool ok = walk_dir(&(struct level){ &walk, dir, NULL }, err);

	buffer_release(&walk.path);
	return ok;
}

struct file_reader {
	struct reader reader;
	struct filesystem *filesystem;
	uint64_t id, offset, size;
};

static ssize_t file_reader_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct file_reader *self = (struct file_reader *)reader;

	size = MIN(size, self->size - self->offset);
	if (size && !self->filesystem->read_at(self->filesystem, self->id, data, size, self->offset, err))
		return -1;
	self->offset += size;
	return (ssize_t)size;
}

struct reader *filesystem_read(struct filesystem *filesystem, const struct node *file)
{
	struct file_reader *self = NEW(struct file_reader);

	*self = (struct file_reader){ { file_reader_read, reader_free }, filesystem, file->id, 0, file->size };
	return &self->reader;
}
