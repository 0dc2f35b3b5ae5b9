/*
 * This is the SquashFS packer's last step. It writes all of the image but its data: the inodes, the directories, the
 * lookup tables and the superblock.
 */
#pragma once

#include "../layer_tree.h"
#include "contents.h"

/* Where the data starts. */
uint64_t squashfs_header_size(enum compression_kind kind);

/* Completes the image. `files` and `count` are those of a packer's finish(). */
bool squashfs_write_tables(const struct contents *contents, struct compressor *compressor,
			   const struct layer_tree *tree, const uint32_t *files, size_t count, struct packed *result,
			   struct error *err);
