/* Inodes, directories and the superblock, as both writers encode them. All output starts zeroed. */
#pragma once

#include "../layer_tree.h"
#include "format.h"

/* Programs take inode number 0 for a deleted entry, and a long root inode needs an even slot. */
#define EROFS_FIRST_NID 2

struct erofs_inode {
	unsigned mode, layout;
	uint32_t links, serial;
	uint32_t block; /* the first of flat content, or the number that compressed content takes */
	uint64_t size;
	uint32_t mtime;
};

/* Flat, with no block yet; a folder has no size yet. */
struct erofs_inode erofs_inode_of(const struct outline_node *nodes, uint32_t index);
size_t erofs_inode_size(const struct erofs_inode *inode);
void erofs_inode_encode(const struct erofs_inode *inode, void *out);

/* A position among a folder's names. */
struct erofs_listing {
	const struct outline_node *nodes;
	uint32_t folder, child;
	unsigned dots;
};

struct erofs_listing erofs_listing_start(const struct outline_node *nodes, uint32_t folder);
bool erofs_listing_done(const struct erofs_listing *listing);
/* Passes the names that fit in a block, and returns the bytes that they take. */
size_t erofs_listing_skip(struct erofs_listing *listing, size_t block_size);
/* The same, and writes just those bytes. */
size_t erofs_listing_encode(struct erofs_listing *listing, size_t block_size, const uint64_t *nids, char *out);

/* The inodes start at `offset`, and the filesystem ends at `end`. */
void erofs_superblock_encode(struct erofs_superblock *out, unsigned block_bits, uint64_t root_nid, size_t inodes,
			     uint64_t offset, uint64_t end);
