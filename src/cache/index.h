/*
 * The index tells where each chunk lies. It is a hash table in a file, read a page at a time, so a cache of any size
 * costs no memory. It is only a hint, because every chunk is verified when it is read. So readers take no lock, and
 * faults in it are ignored.
 */
#pragma once

#include "ledger.h"

/* Chunks whose tags differ only below this have their buckets in one page of the file. */
#define INDEX_GROUP 16

struct chunk_location {
	uint32_t segment; /* its id, which outlives the segment; 0 for none */
	uint64_t offset;  /* a multiple of 512 */
};

#define INDEX_PAGE 4096

/* The page that was last used, as neighbouring chunks share it. Set the first two fields, and zero the rest. */
struct index_view {
	int fd;
	uint64_t limit; /* the cache's size */
	bool loaded, changed;
	uint32_t present; /* a segment that was seen to exist */
	uint64_t offset;
	char page[INDEX_PAGE];
};

/* For a cache of that size. */
uint64_t chunk_index_bytes(uint64_t limit);
struct chunk_location chunk_index_find(struct index_view *view, uint64_t tag);
/* The rest need the cache's lock. A full bucket loses its oldest entry, those of evicted segments first. */
void chunk_index_add(struct index_view *view, struct ledger *ledger, uint64_t tag, struct chunk_location location);
/* After the last addition. */
void chunk_index_flush(struct index_view *view);
/* Gives the file the size that the ledger's limit calls for, and keeps its entries. */
bool chunk_index_resize(int fd, struct ledger *ledger, struct error *err);
