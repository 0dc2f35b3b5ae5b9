#include "databake/io/reader.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"

#define STEP (64 * KiB)

ssize_t reader_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	return cancel_check(err) ? reader->read(reader, data, size, err) : -1;
}

ssize_t reader_fill(struct reader *reader, void *data, size_t size, struct error *err)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = reader_read(reader, (char *)data + done, size - done, err);

		if (got < 0)
			return -1;
		if (!got)
			break;
		done += (size_t)got;
	}
	return (ssize_t)done;
}

bool reader_exactly(struct reader *reader, void *data, size_t size, struct error *err)
{
	ssize_t got = reader_fill(reader, data, size, err);

	return got >= 0 && ((size_t)got == size || error_of_kind(err, ERROR_DAMAGED, "the data ends early"));
}

bool reader_all(struct reader *reader, struct buffer *out, size_t limit, struct error *err)
{
	char part[16 * KiB];
	size_t total = 0;
	ssize_t got;

	buffer_add(out, "", 0);
	while ((got = reader_read(reader, part, sizeof(part), err)) > 0) {
		total += (size_t)got;
		if (total > limit)
			return error_set(err, "it is larger than the limit of %s", text_of_size(limit).text);
		buffer_add(out, part, (size_t)got);
	}
	return got == 0;
}

bool reader_drain(struct reader *reader, struct error *err)
{
	AUTO_FREE char *part = memory_resize(NULL, STEP, 1);
	ssize_t got;

	do
		got = reader_read(reader, part, STEP, err);
	while (got > 0);
	return got == 0;
}

void reader_close(struct reader *reader)
{
	if (reader)
		reader->close(reader);
}

/* A part of a file or of memory. */
struct span_reader {
	struct reader reader;
	const char *data;
	int fd;
	uint64_t offset, left;
};

static ssize_t span_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct span_reader *span = (struct span_reader *)self;

	size = MIN(size, span->left);
	if (size && span->data)
		memcpy(data, span->data + span->offset, size);
	else if (size && !file_read_at(span->fd, data, size, span->offset, err))
		return -1;
	span->offset += size;
	span->left -= size;
	return (ssize_t)size;
}

void reader_free(struct reader *self)
{
	free(self);
}

static struct reader *span_open(const void *data, int fd, uint64_t offset, uint64_t length)
{
	struct span_reader *span = NEW(struct span_reader);

	*span = (struct span_reader){ { span_read, reader_free }, data, fd, offset, length };
	return &span->reader;
}

struct reader *reader_of_memory(const void *data, size_t size)
{
	return span_open(data, -1, 0, size);
}

struct reader *reader_of_file(int fd, uint64_t offset, uint64_t length)
{
	return span_open(NULL, fd, offset, length);
}

struct range_reader {
	struct reader reader;
	struct reader *inner;
	uint64_t skip, left;
};

static ssize_t range_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct range_reader *range = (struct range_reader *)self;
	ssize_t got;

	for (; range->skip; range->skip -= (uint64_t)got)
		if ((got = reader_read(range->inner, data, MIN(size, range->skip), err)) <= 0)
			return got;
	got = range->left ? reader_read(range->inner, data, MIN(size, range->left), err) : 0;
	range->left -= (uint64_t)MAX(got, 0);
	return got;
}

static void range_close(struct reader *self)
{
	reader_close(((struct range_reader *)self)->inner);
	free(self);
}

struct reader *reader_of_range(struct reader *reader, uint64_t offset, uint64_t length)
{
	struct range_reader *range = NEW(struct range_reader);

	*range = (struct range_reader){ { range_read, range_close }, reader, offset, length };
	return &range->reader;
}

struct reader *reader_borrowed(struct reader *reader)
{
	struct reader *whole = reader_of_range(reader, 0, SIZE_UNKNOWN);

	whole->close = reader_free;
	return whole;
}

bool ranged_read(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	if (offset > ranged->size || size > ranged->size - offset)
		return error_of_kind(err, ERROR_DAMAGED, "%zu bytes at offset %" PRIu64 " lie past the end", size,
				     offset);
	return !size || ranged->read_at(ranged, data, size, offset, err);
}

void ranged_close(struct ranged *ranged)
{
	if (ranged)
		ranged->close(ranged);
}

struct memory_ranged {
	struct ranged ranged;
	const char *data;
};

static bool memory_read_at(struct ranged *self, void *data, size_t size, uint64_t offset, struct error *err)
{
	(void)err;
	memcpy(data, ((struct memory_ranged *)self)->data + offset, size);
	return true;
}

static void memory_close(struct ranged *self)
{
	free(self);
}

struct ranged *ranged_of_memory(const void *data, size_t size)
{
	struct memory_ranged *memory = NEW(struct memory_ranged);

	*memory = (struct memory_ranged){ { size, memory_read_at, memory_close }, data };
	return &memory->ranged;
}
