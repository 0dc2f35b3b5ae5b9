/*
 * This header is private to the EROFS reader: it reads inodes and their content. Only the cache of blocks changes once
 * an image is open, so any thread may call.
 */
#pragma once

#include "databake/layer/filesystem.h"
#include "format.h"

struct erofs {
	struct filesystem filesystem;
	struct ranged *image;
	uint64_t block_size, inodes, shared_xattrs, packed_nid;
	unsigned block_bits, features;
};

struct inode {
	unsigned mode, layout;
	uint32_t block; /* or what else the layout keeps there */
	uint32_t mtime; /* of the long form only */
	uint64_t size;
	uint64_t xattrs, tail;        /* where its attributes start, and where they end */
	uint64_t blocks, blocks_size; /* the part of flat content that is not in the tail */
};

static inline bool erofs_damaged(struct error *err, const char *what)
{
	return error_of_kind(err, ERROR_DAMAGED, "the EROFS filesystem is damaged: %s", what);
}

bool erofs_read_inode(const struct erofs *erofs, uint64_t nid, struct inode *inode, struct error *err);
bool erofs_read_content(const struct erofs *erofs, const struct inode *inode, char *data, size_t size, uint64_t offset,
			struct error *err);
/* Where `size` bytes from `offset` on are stored, as far as that is one run of the image. */
bool erofs_locate_content(const struct erofs *erofs, const struct inode *inode, uint64_t offset, uint64_t size,
			  uint64_t *start, uint64_t *length, struct error *err);
/* Where the content starts, in the image or in the packed inode: files are cheapest to read in this order. */
uint64_t erofs_content_position(const struct erofs *erofs, const struct inode *inode);
