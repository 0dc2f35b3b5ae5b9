/*
 * This records the mtime of each file that a packer takes, by the file's number. Where the caller gives no time, it
 * derives one from the content (see file_time.h). Only one thread may use it at a time.
 */
#pragma once

#include "databake/layer/file_time.h"
#include "layer_tree.h"

/* Starts zeroed. */
struct packed_times {
	uint32_t *items;
	size_t count, capacity;
	struct time_hasher timer;
	uint64_t unhashed; /* bytes of the latest file that are still to be hashed */
};

/* These two follow a packer's start_file() and write(). */
void packed_times_start(struct packed_times *times, uint64_t size, uint32_t mtime);
void packed_times_add(struct packed_times *times, const void *data, size_t size);
/* Builds the layer tree of what a packer's finish() was given, with each file's time. */
void packed_times_layer_tree(const struct packed_times *times, struct layer_tree *tree, struct entry *const *members,
			     const uint32_t *files, size_t count);
void packed_times_release(struct packed_times *times);
