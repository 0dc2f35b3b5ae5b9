/* Reads metadata blocks, and the inodes in them. */
#include <string.h>

#include "databake/base/cancel.h"
#include "read.h"

#define METADATA_FORM UINT64_MAX /* that of a data block is its 32-bit word */

bool squashfs_damaged(struct error *err, const char *what)
{
	return error_of_kind(err, ERROR_DAMAGED, "the SquashFS filesystem is damaged: %s", what);
}

static struct cache_entry *load_metadata(struct squashfs *self, uint64_t start, struct error *err)
{
	uint8_t stored[sizeof(le16) + SQUASHFS_METADATA_SIZE], *body = stored + sizeof(le16);
	struct cache_key key = { start, METADATA_FORM };
	AUTO(cache_entry) *block = cache_entry_find(self->filesystem.blocks, key);

	if (block)
		return TAKE(block);
	if (!cancel_check(err) || !ranged_read(self->image, stored, sizeof(le16), start, err))
		return NULL;
	size_t word = le_get(stored, sizeof(le16)), length = word & ~SQUASHFS_METADATA_RAW;
	bool raw = word & SQUASHFS_METADATA_RAW;

	block = cache_entry_new(self->filesystem.blocks, key, SQUASHFS_METADATA_SIZE);
	block->size = length;
	block->stored = sizeof(le16) + length;
	if (!length || length > SQUASHFS_METADATA_SIZE || start + block->stored > self->end) {
		squashfs_damaged(err, "a metadata block has an impossible length");
		return NULL;
	}
	if (!ranged_read(self->image, raw ? block->data : body, length, start + sizeof(le16), err) ||
	    (!raw &&
	     !decompress_block(self->codec, body, length, block->data, SQUASHFS_METADATA_SIZE, &block->size, err)))
		return NULL;
	cache_entries_publish(&block, 1, LRU_BLOCKS);
	return TAKE(block);
}

struct table_cursor table_cursor_at(struct squashfs *squashfs, uint64_t table, uint64_t place)
{
	uint64_t limit = table == squashfs->inode_table ? squashfs->directory_table : squashfs->end;

	return (struct table_cursor){ squashfs, table, limit, SQUASHFS_PLACE_BLOCK(place),
				      SQUASHFS_PLACE_OFFSET(place) };
}

void table_cursor_release(struct table_cursor *cursor)
{
	cache_entry_release(TAKE(cursor->loaded));
}

static bool load_current(struct table_cursor *cursor, struct error *err)
{
	uint64_t start = cursor->table + cursor->block;

	if (cursor->table >= cursor->limit || cursor->block >= cursor->limit - cursor->table) {
		squashfs_damaged(err, "a reference passes the end of its table");
		return false;
	}
	cursor->loaded = load_metadata(cursor->squashfs, start, err);
	return cursor->loaded && (cursor->offset < cursor->loaded->size ||
				  squashfs_damaged(err, "a reference passes the end of its metadata block"));
}

bool table_cursor_read(struct table_cursor *cursor, void *data, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		if (!cursor->loaded && !load_current(cursor, err))
			return false;
		const struct cache_entry *block = cursor->loaded;
		size_t step = MIN(size - done, block->size - cursor->offset);

		if (data)
			memcpy((uint8_t *)data + done, block->data + cursor->offset, step);
		done += step;
		cursor->offset += step;
		if (cursor->offset == block->size) {
			cursor->block += block->stored;
			cursor->offset = 0;
			table_cursor_release(cursor);
		}
	}
	return true;
}

union inode_body {
	struct squashfs_dir dir;
	struct squashfs_long_dir long_dir;
	struct squashfs_file file;
	struct squashfs_long_file long_file;
	struct squashfs_symlink symlink;
	struct squashfs_device device;
};

/* Of the part that we read. */
static size_t body_size(unsigned type)
{
	switch (type) {
	case SQUASHFS_DIR:
		return sizeof(struct squashfs_dir);
	case SQUASHFS_DIR + SQUASHFS_LONG:
		return sizeof(struct squashfs_long_dir);
	case SQUASHFS_FILE:
		return sizeof(struct squashfs_file);
	case SQUASHFS_FILE + SQUASHFS_LONG:
		return sizeof(struct squashfs_long_file);
	case SQUASHFS_SYMLINK:
	case SQUASHFS_SYMLINK + SQUASHFS_LONG:
		return sizeof(struct squashfs_symlink);
	case SQUASHFS_CHARACTER_DEVICE:
	case SQUASHFS_CHARACTER_DEVICE + SQUASHFS_LONG:
		return sizeof(struct squashfs_device);
	default:
		return 0;
	}
}

static void decode_body(struct inode *inode, bool is_long, const union inode_body *body)
{
	if (inode->type == SQUASHFS_DIR && is_long) {
		inode->size = LE_GET(body->long_dir.size);
		inode->start = SQUASHFS_PLACE(LE_GET(body->long_dir.block), LE_GET(body->long_dir.offset));
		inode->index_count = LE_GET(body->long_dir.index_count);
	} else if (inode->type == SQUASHFS_DIR) {
		inode->size = LE_GET(body->dir.size);
		inode->start = SQUASHFS_PLACE(LE_GET(body->dir.block), LE_GET(body->dir.offset));
	} else if (inode->type == SQUASHFS_FILE && is_long) {
		inode->size = LE_GET(body->long_file.size);
		inode->start = LE_GET(body->long_file.start);
		inode->fragment = LE_GET(body->long_file.fragment);
		inode->fragment_offset = LE_GET(body->long_file.fragment_offset);
	} else if (inode->type == SQUASHFS_FILE) {
		inode->size = LE_GET(body->file.size);
		inode->start = LE_GET(body->file.start);
		inode->fragment = LE_GET(body->file.fragment);
		inode->fragment_offset = LE_GET(body->file.fragment_offset);
	} else if (inode->type == SQUASHFS_SYMLINK) {
		inode->size = LE_GET(body->symlink.size);
	} else if (inode->type == SQUASHFS_CHARACTER_DEVICE) {
		inode->device = LE_GET(body->device.number);
	}
	if (inode->type == SQUASHFS_DIR)
		inode->size -= MIN(inode->size, SQUASHFS_DOTS_SIZE);
}

bool squashfs_read_inode(struct squashfs *self, uint64_t id, struct inode *inode, struct error *err)
{
	struct squashfs_inode head;
	union inode_body body = { .long_file.start = { 0 } };

	inode->id = id;
	inode->rest = table_cursor_at(self, self->inode_table, id);
	if (!table_cursor_read(&inode->rest, &head, sizeof(head), err))
		return false;
	unsigned type = LE_GET(head.type);

	if (!type || type > SQUASHFS_SOCKET + SQUASHFS_LONG)
		return squashfs_damaged(err, "an inode is of no known type");
	if (!table_cursor_read(&inode->rest, &body, body_size(type), err))
		return false;
	inode->type = type > SQUASHFS_LONG ? type - SQUASHFS_LONG : type;
	inode->mode = LE_GET(head.mode);
	inode->mtime = LE_GET(head.mtime);
	decode_body(inode, type > SQUASHFS_LONG, &body);
	return (inode->size <= INT64_MAX && inode->start <= INT64_MAX) ||
	       squashfs_damaged(err, "a file has an impossible size or position");
}
