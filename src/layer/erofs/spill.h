/* Bytes that wait for their place in an image: a few in memory, the rest in its file, past all that it holds so far. */
#pragma once

#include <stdint.h>

#include "databake/base/buffer.h"

/* Starts zeroed but for `fd`. */
struct spill {
	int fd;
	uint64_t offset, stored; /* of the part in the file */
	struct buffer recent;
};

uint64_t spill_size(const struct spill *spill);
bool spill_add(struct spill *spill, const void *data, size_t size, struct error *err);
void spill_truncate(struct spill *spill, uint64_t size);
bool spill_read(const struct spill *spill, char *data, size_t size, uint64_t position, struct error *err);
/* Moves out of the way, so that the file may be written up to `end`. */
bool spill_make_way(struct spill *spill, uint64_t end, struct error *err);
void spill_release(struct spill *spill);
