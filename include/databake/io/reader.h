/*
 * Two interfaces give bytes. A `reader` is a stream, which is read once and in order. A `ranged` is read at any offset,
 * as with pread(). An implementation embeds one of them as its first member. Whoever opens one closes it, unless a
 * function is said to take it.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "databake/base/buffer.h"

/* As a size: not known. As a length: up to the end. */
#define SIZE_UNKNOWN UINT64_MAX

struct byte_range {
	uint64_t offset, length;
};

/* Only one thread may use a reader at a time. */
struct reader {
	/*
	 * Returns a count from 1 to `size`, 0 at the end, or -1 on failure. A check that needs all the bytes, such as a
	 * checksum, fails only at the end, so callers must read until they get 0.
	 */
	ssize_t (*read)(struct reader *self, void *data, size_t size, struct error *err);
	void (*close)(struct reader *self); /* frees; allowed before the end */
};

ssize_t reader_read(struct reader *reader, void *data, size_t size, struct error *err);
/* Gives fewer than `size` bytes only at the end. */
ssize_t reader_fill(struct reader *reader, void *data, size_t size, struct error *err);
/* An early end is ERROR_DAMAGED. */
bool reader_exactly(struct reader *reader, void *data, size_t size, struct error *err);
/* Appends everything up to the end; more than `limit` bytes is an error. */
bool reader_all(struct reader *reader, struct buffer *out, size_t limit, struct error *err);
/* Reads to the end and drops the bytes. */
bool reader_drain(struct reader *reader, struct error *err);
void reader_close(struct reader *reader);
DEFINE_AUTO(reader, reader_close)
/* The `close` of an implementation that owns nothing but itself. */
void reader_free(struct reader *self);

/* Borrows the data. */
struct reader *reader_of_memory(const void *data, size_t size);
/* Takes `reader`, drops its first `offset` bytes and gives at most `length`. */
struct reader *reader_of_range(struct reader *reader, uint64_t offset, uint64_t length);
/* Reads from `reader`, and leaves it open. */
struct reader *reader_borrowed(struct reader *reader);
/* Borrows the descriptor. Uses pread; a file that ends before `length` bytes is an error. */
struct reader *reader_of_file(int fd, uint64_t offset, uint64_t length);

/* Any number of threads may use a ranged at once. */
struct ranged {
	uint64_t size;
	bool (*read_at)(struct ranged *self, void *data, size_t size, uint64_t offset, struct error *err);
	void (*close)(struct ranged *self);
};

/* Gives exactly `size` bytes. A range past the end is ERROR_DAMAGED and never reaches the implementation. */
bool ranged_read(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err);
void ranged_close(struct ranged *ranged);
DEFINE_AUTO(ranged, ranged_close)

/* Borrows the data. */
struct ranged *ranged_of_memory(const void *data, size_t size);
