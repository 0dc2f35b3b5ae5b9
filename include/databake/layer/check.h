/*
 * A check table lets a reader verify any range of a blob against the blob's digest. It lies at the end of the blob, and
 * holds SHA-256's running state at every chunk boundary. This header lays it out and writes it; docs/format.md is the
 * specification. Nothing here can fail.
 */
#pragma once

#include "databake/layer/layer.h"

#define CHECK_CHUNK (32 * 1024)
#define CHECK_PAGE 4096

/* Offsets from the start of a table. */
struct check_layout {
	uint64_t states, pages; /* counts */
	uint64_t root_offset, root_size;
	uint64_t size; /* with its padding */
};
struct check_layout check_layout(uint64_t covered, uint32_t chunk);

/* Hashes a blob and makes its table in the same pass. */
struct check_writer {
	struct sha256 hash;
	uint64_t offset;
	struct buffer table;
};
void check_writer_begin(struct check_writer *writer, uint64_t covered);
void check_writer_add(struct check_writer *writer, const void *data, size_t size);
/* The same for two writers, which takes little longer. */
void check_writers_add(struct check_writer *const writers[2], const char *const data[2], const size_t sizes[2]);
/* Completes writer->table, which the blob must end with, and gives the digest of that whole blob. */
struct digest check_writer_end(struct check_writer *writer, struct check_info *info);
void check_writer_release(struct check_writer *writer);
