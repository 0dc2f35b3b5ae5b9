/*
 * The ledger is the disk cache's record of its size, its segments and its counts. docs/cache.md has the format. These
 * functions do no I/O, and need the disk's lock.
 */
#pragma once

#include <stdint.h>

#include "databake/base/buffer.h"

#define CACHE_VERSION 1
#define LEDGER_SEGMENTS_MAX 2048
#define LEDGER_BYTES_MAX (128 + 32 * LEDGER_SEGMENTS_MAX)
#define LEDGER_CLOCK_MAX (1U << 30)
/* Far above any disk, and low enough that no sum of sizes overflows. */
#define LEDGER_SIZE_MAX (1ULL << 50)

enum segment_class {
	SEGMENT_METADATA,
	SEGMENT_KEPT,
	SEGMENT_TRANSIENT, /* what was read when the cache was full of data in use */
	SEGMENT_CLASSES,
};

/* A file that chunks are appended to, and that is evicted whole. */
struct segment {
	uint32_t id;         /* the clock when it was made, times 4, plus its class */
	uint32_t owner;      /* of the layer that last used it */
	uint32_t used_clock; /* when it was last read in good part */
	uint32_t used_time;  /* when it was last touched at all, in Unix seconds */
	uint64_t size, filled;
};
#define SEGMENT_ID(clock, class) ((uint32_t)(clock) << 2 | (class))
#define SEGMENT_CLOCK(id) ((id) >> 2)
#define SEGMENT_CLASS(id) ((enum segment_class)((id)&3))

enum cache_count {
	COUNT_HIT_BYTES,
	COUNT_MISS_BYTES,
	COUNT_FETCHED_BYTES,
	COUNT_REQUESTS,
	CACHE_COUNTS
};

struct ledger {
	uint64_t limit;
	uint64_t blob_bytes; /* set aside for whole blobs */
	uint64_t counts[CACHE_COUNTS];
	uint32_t clock; /* ticks with each new segment */
	size_t count;
	struct segment segments[LEDGER_SEGMENTS_MAX]; /* oldest first */
};

/* A newer version is ERROR_FAILED, and anything else that is not a ledger ERROR_DAMAGED. Bytes after it are ignored. */
bool ledger_parse(struct ledger *ledger, const void *data, size_t size, struct error *err);
/* `data` has space for LEDGER_BYTES_MAX. Returns how much was used. */
size_t ledger_encode(const struct ledger *ledger, void *data);
/* NULL when there is none. */
struct segment *ledger_find(struct ledger *ledger, uint32_t id);
void ledger_remove(struct ledger *ledger, struct segment *segment);
