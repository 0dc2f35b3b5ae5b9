#include "volume.h"

#include <pthread.h>
#include <string.h>

#include "databake/archive/archive.h"
#include "databake/base/cancel.h"
#include "zip.h"

#define BUFFER_SIZE (256 * KiB)

/* Requests grow while reads go on in order, and shrink again after a jump. */
struct request_sizes {
	uint64_t first, largest;
	uint64_t gap; /* that is cheaper to read through than to jump */
};

/* A local request is read whole, so that its source notices a file that has changed before any byte is used. */
static const struct request_sizes local_request_sizes = { 8 * KiB, BUFFER_SIZE, 16 * KiB };
static const struct request_sizes remote_request_sizes = { 64 * KiB, 1 * GiB, 1 * MiB };

struct cursor {
	struct volume *volume;
	uint64_t start, end;   /* of what the buffer holds */
	struct reader *stream; /* goes on from `end` */
	uint64_t stream_end, request;
	uint8_t *buffer;
};

struct cursor_pool {
	pthread_mutex_t lock;
	unsigned idle_limit;
	struct cursor **items; /* idle, oldest first */
	size_t count, capacity;
};

static const struct request_sizes *request_sizes_of(const struct volume *volume)
{
	return volume->remote ? &remote_request_sizes : &local_request_sizes;
}

static void end_stream(struct cursor *cursor)
{
	if (cursor->stream)
		reader_close(TAKE(cursor->stream));
}

/* Never under the lock: the stream of a nested archive holds a cursor of the outer one. */
static void cursor_free(struct cursor *cursor)
{
	end_stream(cursor);
	free(cursor->buffer);
	free(cursor);
}

static struct cursor *remove_idle(struct cursor_pool *pool, size_t index)
{
	struct cursor *cursor = pool->items[index];

	memmove(pool->items + index, pool->items + index + 1, (--pool->count - index) * sizeof(*pool->items));
	return cursor;
}

/* The idle cursor that is nearest behind `offset`, or a new one. */
static struct cursor *cursor_take(struct volume *volume, uint64_t offset)
{
	struct cursor_pool *pool = volume->pool;
	struct cursor *cursor = NULL;
	size_t best = SIZE_MAX;

	pthread_mutex_lock(&pool->lock);
	for (size_t i = 0; i < pool->count; i++) {
		const struct cursor *idle = pool->items[i];

		if (idle->volume == volume && offset >= idle->start &&
		    offset <= idle->end + request_sizes_of(volume)->gap &&
		    (best == SIZE_MAX || idle->end > pool->items[best]->end))
			best = i;
	}
	if (best != SIZE_MAX)
		cursor = remove_idle(pool, best);
	pthread_mutex_unlock(&pool->lock);
	if (!cursor) {
		cursor = NEW(struct cursor);
		cursor->volume = volume;
		cursor->buffer = memory_resize(NULL, BUFFER_SIZE, 1);
	}
	return cursor;
}

static void cursor_give_back(struct cursor *cursor)
{
	struct cursor_pool *pool = cursor->volume->pool;

	pthread_mutex_lock(&pool->lock);
	LIST_PUSH(pool, cursor);
	struct cursor *oldest = pool->count > pool->idle_limit ? remove_idle(pool, 0) : NULL;
	pthread_mutex_unlock(&pool->lock);
	if (oldest)
		cursor_free(oldest);
}

static bool start_stream(struct cursor *cursor, uint64_t offset, uint64_t length, struct error *err)
{
	const struct entry *part = cursor->volume->parts;
	uint64_t within = offset;

	end_stream(cursor);
	for (; within >= part->size; part++)
		within -= part->size;
	length = MIN(length, part->size - within);
	cursor->start = cursor->end = offset;
	cursor->stream_end = offset + length;
	cursor->stream = part->source->ops->open(part->source, part, within, length, err);
	return cursor->stream;
}

static bool fill(struct cursor *cursor, struct error *err)
{
	size_t size = MIN(BUFFER_SIZE, cursor->stream_end - cursor->end);
	bool last = cursor->end + size == cursor->stream_end;
	bool ok = cancel_check(err) && reader_exactly(cursor->stream, cursor->buffer, size, err) &&
		  (!last || reader_drain(cursor->stream, err));

	cursor->start = cursor->end;
	if (ok)
		cursor->end += size;
	if (!ok || last)
		end_stream(cursor);
	return ok;
}

/* Brings `offset`, which lies in the volume, into the buffer. The caller means to read `wanted` bytes from there. */
static bool cursor_reach(struct cursor *cursor, uint64_t offset, uint64_t wanted, struct error *err)
{
	const struct request_sizes *sizes = request_sizes_of(cursor->volume);

	if (offset >= cursor->start && offset < cursor->end)
		return true;
	bool in_order = cursor->request && offset >= cursor->end && offset - cursor->end <= sizes->gap;
	if (!in_order || !cursor->stream || offset >= cursor->stream_end) {
		cursor->request = in_order ? MIN(4 * cursor->request, sizes->largest) : sizes->first;
		if (!start_stream(cursor, offset, MAX(wanted, cursor->request), err))
			return false;
	}
	while (offset >= cursor->end)
		if (!fill(cursor, err))
			return false;
	return true;
}

struct range {
	struct reader reader;
	struct cursor *cursor;
	uint64_t offset, left;
};

static ssize_t range_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct range *range = (struct range *)self;
	struct cursor *cursor = range->cursor;

	if (!range->left)
		return 0;
	if (!cursor_reach(cursor, range->offset, range->left, err))
		return -1;
	size = MIN(MIN(size, range->left), cursor->end - range->offset);
	memcpy(data, cursor->buffer + (range->offset - cursor->start), size);
	range->offset += size;
	range->left -= size;
	return (ssize_t)size;
}

static void range_close(struct reader *self)
{
	cursor_give_back(((struct range *)self)->cursor);
	free(self);
}

struct reader *volume_read(struct volume *volume, uint64_t offset, uint64_t length, struct error *err)
{
	if (offset > volume->size || length > volume->size - offset) {
		error_of_kind(err, ERROR_DAMAGED, "the archive is cut short");
		return NULL;
	}
	struct range *range = NEW(struct range);
	*range = (struct range){ { range_read, range_close }, cursor_take(volume, offset), offset, length };
	return &range->reader;
}

bool volume_read_at(struct volume *volume, void *data, size_t size, uint64_t offset, struct error *err)
{
	AUTO(reader) *range = volume_read(volume, offset, size, err);

	return range && reader_exactly(range, data, size, err);
}

struct cursor_view {
	struct view view;
	struct cursor *cursor;
};

static ssize_t cursor_view_at(struct view *self, uint64_t offset, const void **data, struct error *err)
{
	struct cursor *cursor = ((struct cursor_view *)self)->cursor;

	if (offset >= cursor->volume->size)
		return 0;
	if (!cursor_reach(cursor, offset, 1, err))
		return -1;
	*data = cursor->buffer + (offset - cursor->start);
	return (ssize_t)(cursor->end - offset);
}

static void cursor_view_close(struct view *self)
{
	cursor_give_back(((struct cursor_view *)self)->cursor);
	free(self);
}

struct view *volume_view(struct volume *volume)
{
	struct cursor_view *view = NEW(struct cursor_view);

	*view = (struct cursor_view){ { cursor_view_at, cursor_view_close }, cursor_take(volume, 0) };
	return &view->view;
}

void view_close(struct view *view)
{
	view->close(view);
}

bool archive_member_version(const struct entry *member, uint64_t *version)
{
	const struct volume *volume = (const struct volume *)member->source;

	if (member->source->ops->close != volume_close || (volume->source.local && !volume->remote))
		return false;
	if (member->source->ops == &zip_member_ops)
		*version = hash64_pair(((const struct zip_place *)member->detail)->crc, member->size);
	else
		*version = volume->version ? hash64_pair(volume->version, member->locator) : 0;
	return true;
}

static uint64_t version_of_part(const struct entry *part)
{
	uint64_t version = part->version;

	if (part->sha256)
		return hash64(part->sha256, DIGEST_SIZE);
	archive_member_version(part, &version);
	return version;
}

struct volume *volume_open(struct cursor_pool *pool, struct entry *const *parts, size_t count, const char *uri)
{
	struct volume *volume = NEW(struct volume);

	volume->pool = pool;
	volume->source.uri = string_copy(uri);
	volume->parts = memory_zeroed(count, sizeof(*volume->parts));
	volume->part_count = count;
	volume->version = 1;
	for (size_t i = 0; i < count; i++) {
		struct entry *part = &volume->parts[i];
		const struct source *source = parts[i]->source;
		bool nested = source->ops->close == volume_close;
		uint64_t version = version_of_part(parts[i]);

		*part = *parts[i];
		part->path = string_copy(part->path);
		part->origin = string_copy(part->origin);
		/* No hash is checked on these reads, so the source must not count on one to notice a change. */
		part->sha256 = NULL;
		volume->size += part->size;
		volume->version = volume->version && version ? hash64_pair(volume->version, version) : 0;
		volume->source.local |= source->local;
		volume->remote |= nested ? ((const struct volume *)source)->remote : source->remote;
	}
	return volume;
}

static struct cursor *take_any(struct volume *volume)
{
	struct cursor_pool *pool = volume->pool;
	struct cursor *cursor = NULL;

	pthread_mutex_lock(&pool->lock);
	for (size_t i = 0; i < pool->count && !cursor; i++)
		if (pool->items[i]->volume == volume)
			cursor = remove_idle(pool, i);
	pthread_mutex_unlock(&pool->lock);
	return cursor;
}

void volume_close(struct source *self)
{
	struct volume *volume = (struct volume *)self;

	for (struct cursor *cursor; (cursor = take_any(volume));)
		cursor_free(cursor);
	for (size_t i = 0; i < volume->part_count; i++) {
		free((char *)volume->parts[i].path);
		free((char *)volume->parts[i].origin);
	}
	arena_release(&volume->arena);
	free(volume->source.uri);
	free(volume->parts);
	free(volume);
}

struct cursor_pool *cursor_pool_open(unsigned idle_limit)
{
	struct cursor_pool *pool = NEW(struct cursor_pool);

	pthread_mutex_init(&pool->lock, NULL);
	pool->idle_limit = idle_limit;
	return pool;
}

void cursor_pool_close(struct cursor_pool *pool)
{
	pthread_mutex_destroy(&pool->lock);
	free(pool->items);
	free(pool);
}

uint64_t volume_next_part(const struct volume *volume, uint64_t offset)
{
	uint64_t start = 0;

	for (size_t i = 0; i < volume->part_count && start < offset; i++)
		start += volume->parts[i].size;
	return start;
}
