/* Chunks in and out of segments. A writer takes its place under the lock, writes without it, then tells the index. */
#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "disk.h"

#define ALIGNMENT 512

struct index_view disk_view(const struct disk *disk)
{
	return (struct index_view){ disk->index_fd, disk->limit };
}

bool disk_has(struct disk *disk, struct index_view *view, uint64_t tag)
{
	struct chunk_location location = chunk_index_find(view, tag);

	if (location.segment && location.segment != view->present &&
	    faccessat(disk->dir, segment_name(location.segment).text, F_OK, 0) == 0)
		view->present = location.segment;
	return location.segment && location.segment == view->present;
}

static void note_use(struct disk *disk, uint32_t id, uint32_t owner, size_t bytes)
{
	struct segment_use *use = &disk->uses[SEGMENT_CLOCK(id) % RECENT_SEGMENTS];

	pthread_mutex_lock(&disk->use_lock);
	*use = (struct segment_use){ id, owner, bytes + (use->id == id ? use->bytes : 0), true };
	pthread_mutex_unlock(&disk->use_lock);
}

/* Returns their size in all. */
static size_t to_vectors(const struct chunk *chunks, size_t count, struct iovec *parts)
{
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		parts[i] = (struct iovec){ chunks[i].data, chunks[i].size };
		bytes += chunks[i].size;
	}
	return bytes;
}

bool chunks_read(int fd, const struct chunk *chunks, size_t count, uint64_t offset)
{
	struct iovec parts[FETCH_PARTS_MAX];
	size_t bytes = to_vectors(chunks, count, parts);

	return preadv(fd, parts, (int)count, (off_t)offset) == (ssize_t)bytes;
}

/* Reads those of the chunks that lie right behind the first. */
static size_t get_neighbours(struct disk *disk, struct index_view *view, const struct chunk *chunks, size_t count,
			     uint32_t owner)
{
	struct chunk_location first = chunk_index_find(view, chunks[0].tag);
	size_t found = 1, bytes = chunks[0].size;

	for (; found < count; bytes += chunks[found++].size) {
		struct chunk_location next = chunk_index_find(view, chunks[found].tag);

		if (next.segment != first.segment || next.offset != first.offset + bytes)
			break;
	}
	/* Not kept open, or an evicted segment would keep its blocks. */
	AUTO_FD int fd = first.segment ? disk_open_file(disk, segment_name(first.segment).text, O_RDONLY) : -1;

	if (fd < 0)
		return 0;
	/* What follows in a segment is seldom what is read next. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	if (!chunks_read(fd, chunks, found, first.offset))
		return 0;
	note_use(disk, first.segment, owner, bytes);
	return found;
}

size_t disk_get(struct disk *disk, const struct chunk *chunks, size_t count, uint32_t owner)
{
	struct index_view view = disk_view(disk);
	size_t done = 0;

	for (size_t got; done < count && (got = get_neighbours(disk, &view, chunks + done, count - done, owner));)
		done += got;
	return done;
}

/* The clock when the longest gone of these was last stored; 0 unless all of them were. */
static uint32_t last_seen(const struct disk *disk, const struct chunk *chunks, size_t count)
{
	struct index_view view = disk_view(disk);
	uint32_t least = UINT32_MAX;

	for (size_t i = 0; i < count && least; i++) {
		uint32_t clock = SEGMENT_CLOCK(chunk_index_find(&view, chunks[i].tag).segment);

		least = MIN(least, clock);
	}
	return least;
}

/* Chunks that lie side by side in one segment. */
struct batch {
	const struct chunk *chunks;
	size_t count, bytes;
	struct chunk_location location;
	const struct admission *admission;
};

static bool lock_disk(struct disk *disk, const struct batch *batch, struct error *err)
{
	return batch->admission->may_wait ? disk_await(disk, err) : disk_begin(disk, err);
}

/* Cuts the batch down to what the chosen segment has space for. */
static bool reserve(struct disk *disk, struct batch *batch, uint32_t owner, struct error *err)
{
	if (!lock_disk(disk, batch, err))
		return false;
	struct segment *segment = disk_admit(disk, batch->admission, ROUND_UP(batch->chunks[0].size, ALIGNMENT), err);

	if (segment) {
		size_t taken = 0;

		while (taken < batch->count && batch->bytes % ALIGNMENT == 0 &&
		       ROUND_UP(batch->bytes + batch->chunks[taken].size, ALIGNMENT) <= segment->size - segment->filled)
			batch->bytes += batch->chunks[taken++].size;
		batch->count = taken;
		batch->location = (struct chunk_location){ segment->id, segment->filled };
		segment->filled += ROUND_UP(batch->bytes, ALIGNMENT);
		segment->owner = owner;
		segment->used_clock = disk->ledger.clock;
		segment->used_time = (uint32_t)time(NULL);
	}
	bool saved = disk_save(disk, err);

	disk_end(disk);
	return saved && segment;
}

static bool write_batch(struct disk *disk, const struct batch *batch, struct error *err)
{
	struct cache_name name = segment_name(batch->location.segment);
	AUTO_FD int fd = disk_open_file(disk, name.text, O_WRONLY);
	struct iovec parts[FETCH_PARTS_MAX];

	/* Evicted meanwhile, or deleted behind the ledger's back. */
	if (fd < 0 && errno == ENOENT) {
		disk->stale = true;
		return true;
	}
	to_vectors(batch->chunks, batch->count, parts);
	ssize_t wrote = fd < 0 ? -1 : pwritev(fd, parts, (int)batch->count, (off_t)batch->location.offset);

	if (wrote >= 0)
		errno = ENOSPC;
	return wrote == (ssize_t)batch->bytes || error_errno(err, "write %s/%s", disk->path, name.text);
}

/* Two processes that write one bucket at once can lose an entry, so this takes the lock too. */
static bool announce(struct disk *disk, const struct batch *batch, struct error *err)
{
	struct chunk_location location = batch->location;

	if (!lock_disk(disk, batch, err))
		return false;
	struct index_view view = disk_view(disk);

	for (size_t i = 0; i < batch->count; location.offset += batch->chunks[i++].size)
		chunk_index_add(&view, &disk->ledger, batch->chunks[i].tag, location);
	chunk_index_flush(&view);
	bool saved = disk_save(disk, err);

	disk_end(disk);
	return saved;
}

/* The disk can fill up before the cache does. What nobody has mounted must then give way all the same. */
static bool free_the_disk(struct disk *disk, const struct error *cause)
{
	struct error ignored;

	if ((cause->errnum != ENOSPC && cause->errnum != EDQUOT) || !disk_begin(disk, &ignored))
		return false;
	bool freed = disk_evict_unused(disk) && disk_save(disk, &ignored);

	disk_end(disk);
	return freed;
}

bool disk_put(struct disk *disk, const struct chunk *chunks, size_t count, uint32_t owner, struct admission admission)
{
	struct error err;

	if (!admission.may_wait && clock_seconds() < disk->resume_at)
		return false;
	admission.last_seen = last_seen(disk, chunks, count);
	for (size_t done = 0; done < count;) {
		struct batch batch = { .chunks = chunks + done, .count = count - done, .admission = &admission };

		bool reserved = reserve(disk, &batch, owner, &err), written = false;

		while (reserved && !(written = write_batch(disk, &batch, &err)) && free_the_disk(disk, &err))
			continue;
		if (!written || !announce(disk, &batch, &err)) {
			if (err.errnum)
				disk_report_failure(disk, &err);
			return false;
		}
		done += batch.count;
	}
	return true;
}
