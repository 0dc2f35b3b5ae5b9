/*
 * The list of a layer's members, which a shard passes to `assemble` when layers may overlap, so that conflicts between
 * them can be resolved. docs/shards.md gives the format.
 */
#pragma once

#include "databake/base/buffer.h"
#include "databake/tree/tree.h"

/* What is left of one shard's lists. */
struct members_cursor {
	const char *next, *end;
};

/* Appends one layer's list. */
void members_write(const struct entries *members, struct buffer *out);
/*
 * Reads the next list. The entries live in the arena and their texts point into the input. Each has its source's name
 * as its `origin`, and no `source`. Failures are ERROR_DAMAGED.
 */
bool members_read(struct members_cursor *cursor, size_t source_count, struct entries *into, struct arena *arena,
		  struct error *err);
