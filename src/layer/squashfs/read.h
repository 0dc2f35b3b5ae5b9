/*
 * This header is private to the SquashFS reader: it reads tables, inodes, files and directories. A fault in the image
 * is ERROR_DAMAGED. Threads may share the image, but not a cursor or an inode.
 */
#pragma once

#include <pthread.h>

#include "databake/io/compress.h"
#include "databake/layer/squashfs.h"
#include "format.h"

/* A known point in a long block list, so that reads need not sum the list from its start. */
struct list_mark {
	uint64_t id, block; /* block 0 is never marked */
	uint64_t place, start;
};

struct squashfs {
	struct filesystem filesystem;
	struct ranged *image;
	enum compression_kind codec;
	uint32_t block_size, fragment_count;
	uint64_t inode_table, directory_table, fragment_table, end;
	pthread_mutex_t marks_lock;
	size_t mark_count;
	struct list_mark marks[];
};

bool squashfs_damaged(struct error *err, const char *what);

/* A position in a table. */
struct table_cursor {
	struct squashfs *squashfs;
	uint64_t table, limit; /* in the image */
	uint64_t block;        /* from the table's start */
	size_t offset;
	struct cache_entry *loaded; /* that block, or NULL */
};

struct table_cursor table_cursor_at(struct squashfs *squashfs, uint64_t table, uint64_t place);
/* With no `data` it skips the bytes. */
bool table_cursor_read(struct table_cursor *cursor, void *data, size_t size, struct error *err);
void table_cursor_release(struct table_cursor *cursor);

static inline uint64_t table_cursor_place(const struct table_cursor *cursor)
{
	return SQUASHFS_PLACE(cursor->block, cursor->offset);
}

/* Starts zeroed. */
struct inode {
	uint64_t id;
	unsigned type, mode; /* the type is that of the short form */
	uint64_t size;
	uint64_t start; /* of a file's blocks in the image; for a directory, the place of its directory */
	uint32_t mtime, fragment, fragment_offset, index_count, device;
	struct table_cursor rest; /* at its block list, index or target */
};

bool squashfs_read_inode(struct squashfs *self, uint64_t id, struct inode *inode, struct error *err);

static inline void inode_release(struct inode *inode)
{
	table_cursor_release(&inode->rest);
}

/* Where the first byte of a file that is not empty is stored, more or less. */
bool squashfs_locate_file(struct squashfs *self, const struct inode *inode, uint64_t *offset, struct error *err);
/* The range lies within the file. */
bool squashfs_read_file(struct squashfs *self, struct inode *inode, uint8_t *data, size_t size, uint64_t offset,
			struct error *err);

bool squashfs_locate(struct filesystem *filesystem, uint64_t id, uint64_t *offset, uint64_t *length, struct error *err);
bool squashfs_find(struct filesystem *filesystem, uint64_t dir, const char *name, uint64_t *id, bool *found,
		   struct error *err);
bool squashfs_list(struct filesystem *filesystem, uint64_t dir, uint64_t *position, filesystem_visitor *visit,
		   void *context, struct error *err);
