/*
 * This writes one SquashFS table, such as that of the inodes, as a series of compressed metadata blocks. It borrows the
 * descriptor and the compressor. Only one thread may use it at a time.
 */
#pragma once

#include "databake/io/compress.h"
#include "format.h"

/* Starts zeroed, but for its first four members. */
struct metadata {
	int fd;
	struct compressor *compressor;
	uint64_t start;
	uint64_t budget; /* bytes that may yet be spent on leaving blocks raw, which makes them quicker to load */
	uint64_t stored; /* the size of the blocks that have ended */
	size_t filled;
	uint8_t block[SQUASHFS_METADATA_SIZE];
};

/* The place that the next byte will have. */
static inline uint64_t metadata_place(const struct metadata *table)
{
	return SQUASHFS_PLACE(table->stored, table->filled);
}

bool metadata_add(struct metadata *table, const void *data, size_t size, struct error *err);
/* Only a table's last block may be short. */
bool metadata_end_block(struct metadata *table, struct error *err);
