/*
 * The files of an overlay share this state: overlay.c looks names up and reads files, and overlay_list.c lists
 * directories.
 */
#pragma once

#include "overlay_dir.h"

#define ID_MASK ((1ULL << FILESYSTEM_ID_BITS) - 1)

struct overlay {
	const struct image *image;
	struct ranged *const *blobs;
	_Atomic(struct filesystem *) *filesystems;
	const struct file_read_ops *file_reads;
	struct memory_cache *memory;
	const char *domain;
	struct dir_table dirs;
	bool indexed;
};

/* Sets *holds to a new array that tells which layers may have the path, or to NULL if the image has no path index. */
bool overlay_ask_index(struct overlay *overlay, const char *path, bool **holds, struct error *err);
/* Finds out the part's state, unless that is known. */
bool overlay_resolve(struct overlay *overlay, struct dir *dir, struct dir_part *part, struct error *err);
/* The top node at a path directly in the directory, among its first `parts`. It may be a whiteout. */
bool overlay_search(struct overlay *overlay, struct dir *dir, size_t parts, const char *path, struct node *node,
		    bool *found, struct error *err);
/* Holds the node if it is a directory. */
bool overlay_entry_of(struct overlay *overlay, struct dir *parent, const char *path, const struct node *node,
		      struct overlay_entry *entry, struct error *err);
