#include "feed.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"

#define PIECE (256 * KiB)
/* Other jobs need the disk too, and making the blob twice costs only time. */
#define SPOOL_SPACE_FACTOR 4

static bool fail(struct feed *feed)
{
	feed->failed = true;
	return false;
}

/* The last bytes are given only once the maker has also reported its end, where it makes its checks. */
static bool finish_source(struct feed *feed, struct error *err)
{
	AUTO(reader) *source = TAKE(feed->source);
	char extra;
	ssize_t got = reader_read(source, &extra, 1, err);

	if (got > 0 || (got == 0 && !feed->maker->has_digest))
		return error_set(err, "a blob did not end after its %" PRIu64 " bytes", feed->maker->size);
	return got == 0;
}

static ssize_t read_source(struct feed *feed, void *data, size_t size, struct error *err)
{
	ssize_t got = reader_read(feed->source, data, size, err);

	if (got == 0)
		error_set(err, "a blob of %" PRIu64 " bytes ended after %" PRIu64, feed->maker->size,
			  feed->source_offset);
	if (got > 0 && ((feed->source_offset += (uint64_t)got) < feed->maker->size || finish_source(feed, err)))
		return got;
	fail(feed);
	return -1;
}

static bool seek_source(struct feed *feed, uint64_t offset, struct error *err)
{
	AUTO_FREE char *dropped = NULL;

	if (!feed->source || feed->source_offset > offset || feed->spool) {
		reader_close(TAKE(feed->source));
		feed->source_offset = feed->spool ? offset : 0;
		feed->source = feed->spool ? reader_of_file(feed->spool->fd, offset, feed->maker->size - offset)
					   : feed->maker->open(feed->maker, err);
	}
	if (!feed->source || (feed->maker->size == 0 && !finish_source(feed, err)))
		return fail(feed);
	if (feed->source_offset < offset)
		dropped = memory_resize(NULL, 1, PIECE);
	while (feed->source_offset < offset)
		if (!cancel_check(err) || read_source(feed, dropped, MIN(PIECE, offset - feed->source_offset), err) < 0)
			return fail(feed);
	return true;
}

static ssize_t read_range(struct reader *self, void *data, size_t size, struct error *err)
{
	struct feed *feed = (struct feed *)self;
	double began = clock_seconds();
	ssize_t got = feed->offset < feed->end ? read_source(feed, data, MIN(size, feed->end - feed->offset), err) : 0;

	feed->waited += clock_seconds() - began;
	feed->offset += (uint64_t)MAX(got, 0);
	return got;
}

struct reader *feed_range(struct feed *feed, uint64_t offset, uint64_t length, struct error *err)
{
	feed->range.read = read_range;
	feed->offset = offset;
	feed->end = offset + length;
	return seek_source(feed, offset, err) ? &feed->range : NULL;
}

static ssize_t read_held(struct reader *self, void *data, size_t size, struct error *err)
{
	struct feed *feed = (struct feed *)self;

	(void)err;
	size = MIN(size, feed->end - feed->offset);
	memcpy(data, feed->held.data + (feed->offset - feed->held_offset), size);
	feed->offset += size;
	return (ssize_t)size;
}

struct reader *feed_held_range(struct feed *feed, uint64_t offset, uint64_t length, struct error *err)
{
	struct buffer *held = &feed->held;
	uint64_t held_end = feed->held_offset + held->size;

	if (feed->spool || length == 0)
		return feed_range(feed, offset, length, err);
	if (offset < feed->held_offset || offset + length > held_end) {
		size_t kept = offset >= feed->held_offset && offset < held_end ? held_end - offset : 0;
		struct reader *rest = feed_range(feed, offset + kept, length - kept, err);

		if (kept)
			memmove(held->data, held->data + held->size - kept, kept);
		buffer_truncate(held, kept);
		feed->held_offset = offset;
		if (!rest || !reader_exactly(rest, buffer_extend(held, length - kept), length - kept, err))
			return NULL;
	}
	feed->range.read = read_held;
	feed->offset = offset;
	feed->end = offset + length;
	return &feed->range;
}

/* Sets nothing aside, so it never waits: the maker may hold scratch of its own. */
static struct scratch_file *open_spool(struct scratch *scratch, uint64_t size)
{
	struct error ignored;
	uint64_t space;

	if (!scratch || !file_free_space(scratch_dir(scratch), &space, &ignored) || space / SPOOL_SPACE_FACTOR < size)
		return NULL;
	return scratch_file_open(scratch, 0, &ignored);
}

bool feed_make_ahead(struct feed *feed, struct scratch *scratch, struct error *err)
{
	AUTO(scratch_file) *spool = feed->spool ? NULL : open_spool(scratch, feed->maker->size);
	AUTO_FREE char *piece = memory_resize(NULL, 1, PIECE);
	struct reader *all;
	ssize_t got;

	if (!spool && feed->maker->has_digest)
		return true;
	if (!(all = feed_range(feed, 0, feed->maker->size, err)))
		return false;
	while ((got = reader_fill(all, piece, PIECE, err)) > 0) {
		if (spool && !scratch_file_append(spool, piece, (size_t)got, err))
			scratch_file_close(TAKE(spool));
		if (!cancel_check(err))
			return fail(feed);
	}
	if (got == 0)
		feed->spool = TAKE(spool);
	return got == 0;
}

void feed_release(struct feed *feed)
{
	reader_close(TAKE(feed->source));
	buffer_release(&feed->held);
	if (feed->spool)
		scratch_file_close(feed->spool);
}
