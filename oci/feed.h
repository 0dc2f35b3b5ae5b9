/*
 * A feed supplies the bytes of one blob to its upload. A retry may need any range again, but a blob_maker can only
 * start at byte 0, so the feed makes the blob again, or keeps bytes in memory or on the scratch disk.
 */
#pragma once

#include "databake/oci/store.h"

/* Starts as { .maker = maker }. One thread at a time. */
struct feed {
	struct reader range;
	struct blob_maker *maker;
	bool failed;           /* the maker did, and not the network */
	uint64_t offset, end;  /* what is left of the range */
	double waited;         /* seconds spent in the maker */
	struct reader *source; /* open at `source_offset` */
	uint64_t source_offset;
	struct buffer held; /* the bytes from `held_offset` */
	uint64_t held_offset;
	struct scratch_file *spool; /* the whole blob */
};

/* The reader belongs to the feed and lasts until the next range. One that ends the blob makes its digest known. */
struct reader *feed_range(struct feed *feed, uint64_t offset, uint64_t length, struct error *err);
/* The same from memory, so that sending it again does not make the blob again. */
struct reader *feed_held_range(struct feed *feed, uint64_t offset, uint64_t length, struct error *err);
/* Makes the whole blob now, for its digest. It is kept in `scratch` (which may be NULL) if there is ample space. */
bool feed_make_ahead(struct feed *feed, struct scratch *scratch, struct error *err);
void feed_release(struct feed *feed);
