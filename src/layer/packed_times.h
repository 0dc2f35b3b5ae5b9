/* The times of the files that a packer has taken, by their number. */
#pragma once

#include "databake/layer/file_time.h"
#include "layer_tree.h"

/* Starts zeroed. */
struct packed_times {
	uint32_t *items;
	size_t count, capacity;
	struct file_timer timer;
	uint64_t unhashed; /* bytes of the latest file that its time still waits for */
};

/* These two follow a packer's start_file() and write(). */
void packed_times_start(struct packed_times *times, uint64_t size, uint32_t mtime);
void packed_times_add(struct packed_times *times, const void *data, size_t size);
/* Builds the outline of what a packer's finish() was given, with each file's time. */
void packed_times_outline(const struct packed_times *times, struct outline *outline, struct entry *const *members,
			  const uint32_t *files, size_t count);
void packed_times_release(struct packed_times *times);
