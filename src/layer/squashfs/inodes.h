/*
 * This writes the inode table and the directory table of a SquashFS image. They are written together because each
 * points into the other. Only one thread may use it at a time.
 */
#pragma once

#include "../layer_tree.h"
#include "contents.h"
#include "metadata.h"

struct inode_tables {
	const struct contents *contents;
	const struct layer_tree *tree;
	/*
	 * For each node: at first its file's number, if it has content; once its inode is written, the place of that.
	 */
	uint64_t *places;
	struct metadata inodes, directories;
};

/* Call these two in this order. The first does not touch the directory table. */
bool inodes_write_files(struct inode_tables *tables, struct error *err);
bool inodes_write_dirs(struct inode_tables *tables, struct error *err);

/* An upper bound on what inodes_write_dirs() adds to the inode table, with the block that is open. */
uint64_t inodes_dir_bound(const struct layer_tree *tree);
