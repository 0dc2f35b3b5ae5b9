/* The first file that was seen with each digest. Starts zeroed; one thread at a time. */
#pragma once

#include "databake/base/digest.h"

struct originals {
	struct original *places;
	size_t count, capacity;
};

/* Returns `file` itself if its digest is new. */
uint32_t originals_find_or_add(struct originals *originals, struct digest digest, uint32_t file);
/* Leaves it empty. */
void originals_release(struct originals *originals);
