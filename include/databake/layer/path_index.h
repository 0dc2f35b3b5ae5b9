/*
 * A path index tells which layers of an image hold a path, so that a reader need not open them all. It is a table of
 * path hashes, stored in the last layer of an image whose layers' ranges of paths overlap. docs/format.md is the
 * specification. Any thread may look up; only one may use a writer at a time.
 */
#pragma once

#include "databake/io/reader.h"

#define PATH_INDEX_LAYER_LIMIT 65536

struct path_index_writer {
	uint64_t *items;
	size_t count, capacity;
};
/* Notes that the layer has an entry at the first `length` bytes of `path`. Repeats are harmless. */
void path_index_add(struct path_index_writer *writer, const char *path, size_t length, unsigned layer);
void path_index_write(struct path_index_writer *writer, struct buffer *out);
void path_index_writer_release(struct path_index_writer *writer);

/* Sets holds[i] for each layer that has `path`, and rarely for one that has not. The index starts at `offset`. */
bool path_index_lookup(struct ranged *blob, uint64_t offset, const char *path, bool *holds, size_t layers,
		       struct error *err);
