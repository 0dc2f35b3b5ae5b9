/*
 * This interface reads a filesystem image, EROFS or SquashFS, without mounting it. The image is borrowed and its bytes
 * are not trusted: a fault in them is ERROR_DAMAGED. Any thread may call.
 */
#pragma once

#include "databake/io/compress.h"
#include "databake/io/reader.h"
#include "databake/layer/memory_cache.h"
#include "databake/layer/node.h"

/* Valid ids, and positions in directories, fit in this many bits. */
#define FILESYSTEM_ID_BITS 48

/* `name` is a valid part of a path, and never "." or "..". */
typedef bool filesystem_visitor(void *context, const char *name, uint64_t id, struct error *err);

/* An implementation embeds this as its first member. */
struct filesystem {
	uint64_t root; /* its id */
	uint64_t size; /* of the image */
	uint32_t block_size;
	enum compression_kind codec;    /* the newest that it says it uses */
	struct cache_partition *blocks; /* for what it has decompressed; filesystem_close() closes it */
	/* Fills all but the node's path, target and layer. A directory's size is that of its directory on disk. */
	bool (*stat)(struct filesystem *self, uint64_t id, struct node *node, struct error *err);
	bool (*find)(struct filesystem *self, uint64_t dir, const char *name, uint64_t *id, bool *found,
		     struct error *err);
	/*
	 * In strictly rising byte order, from *position on; the first is 0. During a visit, *position is where a later
	 * call would go on after that name.
	 */
	bool (*list)(struct filesystem *self, uint64_t dir, uint64_t *position, filesystem_visitor *visit,
		     void *context, struct error *err);
	/* Exactly `size` bytes of a file's content or a symlink's target. */
	bool (*read_at)(struct filesystem *self, uint64_t id, void *data, size_t size, uint64_t offset,
			struct error *err);
	/* A run of the image that holds most or all of a file's content, as it is stored. It may be empty. */
	bool (*locate)(struct filesystem *self, uint64_t id, uint64_t *offset, uint64_t *length, struct error *err);
	void (*close)(struct filesystem *self);
};

/* EROFS of any block size: plain, chunked, or compressed with lz4 or zstd. Borrows the image. */
struct filesystem *erofs_open(struct ranged *image, struct error *err);

/* Before any other call: keeps its blocks in `memory`, with all who read that layer in that trust domain. */
void filesystem_share_blocks(struct filesystem *filesystem, struct memory_cache *memory, const struct layer_info *layer,
			     const char *domain);
void filesystem_close(struct filesystem *filesystem);
DEFINE_AUTO(filesystem, filesystem_close)

/* A symlink's target, which the caller frees. */
char *filesystem_target(struct filesystem *filesystem, const struct node *link, struct error *err);
/* Adds the node with this id, with its symlink target. `place` gives its path and layer. */
struct node *filesystem_add(struct filesystem *filesystem, uint64_t id, const struct node *place,
			    struct node_list *into, struct error *err);
/* Adds what is in a directory, or all that is beneath it, in path order. Ends on any image, cycles included. */
bool filesystem_walk(struct filesystem *filesystem, const struct node *dir, bool recursive, struct node_list *into,
		     struct error *err);
struct reader *filesystem_read(struct filesystem *filesystem, const struct node *file);
