/* This is what the two files of a checked blob share: blob_fetch.c gets its parts, and checked_blob.c its ranges. */
#pragma once

#include "check_read.h"
#include "databake/layer/checked_blob.h"

/* The kind of a cache key, after those of `enum blob_part`, for the states that were recorded inside a chunk. */
#define KIND_STEPS (PART_ROOT + 1)

struct checked_blob {
	struct ranged ranged;
	struct check_table table;
	struct blob_origin origin;
	int fd; /* for checked_blob_of_file() */
	uint64_t metadata_offset;
	struct cache_partition *partition;
	struct cache_loader loader;
	_Atomic(struct cache_entry *) root; /* held from its first use on */
};

/* Gives `count` verified states, which the caller keeps within the table. `cause` gives the purpose and deadline. */
bool blob_fetch_states(struct checked_blob *blob, const struct fetch_request *cause, uint64_t first, size_t count,
		       struct digest *states, struct error *err);
