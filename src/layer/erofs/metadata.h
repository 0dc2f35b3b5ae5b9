/*
 * These functions encode EROFS inodes, directories and the superblock, for both the default layer and the packer. The
 * caller supplies zeroed memory for all output. Nothing here can fail.
 */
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

/* Returns an inode with the flat layout. Its block, and a directory's size, are still to be set. */
struct erofs_inode erofs_inode_of(const struct layer_tree_node *nodes, uint32_t index);
size_t erofs_inode_size(const struct erofs_inode *inode);
void erofs_inode_encode(const struct erofs_inode *inode, void *out);

/* A position among a directory's names. */
struct erofs_listing {
	const struct layer_tree_node *nodes;
	uint32_t dir, child;
	unsigned dots;
};

struct erofs_listing erofs_listing_start(const struct layer_tree_node *nodes, uint32_t dir);
bool erofs_listing_done(const struct erofs_listing *listing);
/* Skips the names that fit in a block, and returns the bytes that they take. */
size_t erofs_listing_skip(struct erofs_listing *listing, size_t block_size);
/* The same, and writes just those bytes. */
size_t erofs_listing_encode(struct erofs_listing *listing, size_t block_size, const uint64_t *nids, char *out);

/* The inodes start at `offset`, and the filesystem ends at `end`. */
void erofs_superblock_encode(struct erofs_superblock *out, unsigned block_bits, uint64_t root_nid, size_t inodes,
			     uint64_t offset, uint64_t end);
