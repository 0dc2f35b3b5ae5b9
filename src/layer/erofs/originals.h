/* Finds duplicate files: it remembers the first file that had each digest. Only one thread may use it at a time. */
#pragma once

#include "databake/base/digest.h"
#include "databake/base/hash_table.h"

/* Starts zeroed, and must not move. */
struct originals {
	struct original *items;
	size_t count, capacity;
	struct hash_table by_digest; /* of indexes into `items` */
};

/* Returns the number of the first file with that digest, which is `file` itself if the digest is new. */
uint32_t originals_find_or_add(struct originals *originals, struct digest digest, uint32_t file);
/* Leaves it empty. */
void originals_release(struct originals *originals);
