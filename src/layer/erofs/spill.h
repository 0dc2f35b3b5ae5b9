/*
 * A spill holds metadata whose place in the image is not known yet. The latest bytes are in memory. The rest lie in the
 * image's own file, beyond the content, and move on when the content reaches them. It borrows the descriptor. Only one
 * thread may use it at a time.
 */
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
