/*
 * These helpers serve archives that are read as a stream: once, and from their start. Only one thread may use each at a
 * time.
 */
#pragma once

#include "databake/source/prefetch.h"
#include "kind.h"
#include "volume.h"

/* The parts one after another, with their sizes and hashes checked. Adds what it reads to *count and `progress`, if
 * given. */
struct reader *stream_of_parts(struct prefetch *prefetch, struct entry *const *parts, size_t part_count,
			       uint64_t *count, struct report *progress);

/* A reader whose first bytes have been looked at, and are still to be read. It needs no closing. */
struct peeked {
	struct reader reader;
	struct reader *rest; /* borrowed; NULL when the head is all */
	struct head head;
	size_t used;
};
bool stream_peek(struct peeked *peeked, struct reader *input, struct error *err);
/* Puts up to a block of bytes before `input`. */
void stream_prepend(struct peeked *peeked, const void *data, size_t size, struct reader *input);

/* Borrows `input`. Gives whole tar blocks, and can go back only within the bytes that it gave last. */
struct view *stream_view(struct reader *input);
/* Of such a view: where the last block that is not blank ends, among those before `offset`, which it gave last. */
uint64_t stream_view_data_end(const struct view *self, uint64_t offset);

/* A copy in scratch, as a file that can be read at any offset. Starts zeroed. */
struct spooled {
	struct source source;
	struct entry entry;
	struct scratch_file *file;
};
bool stream_spool(struct spooled *spooled, struct reader *input, struct scratch *scratch, struct error *err);
void spooled_release(struct spooled *spooled);
