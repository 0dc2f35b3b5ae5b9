/* The inode table and the directory table, which point into each other. */
#pragma once

#include "../layer_tree.h"
#include "contents.h"
#include "metadata.h"

struct inode_tables {
	const struct contents *contents;
	const struct outline *outline;
	/* For each node: at first its file's number, if it has content; once its inode is written, the place of that.
	 */
	uint64_t *places;
	struct metadata inodes, directories;
};

/* In this order. The first leaves the directory table alone. */
bool inodes_write_files(struct inode_tables *tables, struct error *err);
bool inodes_write_folders(struct inode_tables *tables, struct error *err);

/* No less than what inodes_write_folders() adds to the inode table, the block that is open included. */
uint64_t inodes_folder_bound(const struct outline *outline);
