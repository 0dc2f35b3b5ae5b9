#include "times.h"

#include "databake/archive/archive.h"
#include "layer_source.h"

#define HASH_STEP (256 * KiB)
#define PAGE 4096
/*
 * A large file is usually hashed just before it is sent, so that the second read finds it in the page cache. From this
 * size on it is hashed before the upload opens, since proxies close a request that stays silent for long.
 */
#define EARLY_PASS_SIZE GiB

enum time_origin {
	TIME_FROM_BUFFER,
	TIME_FROM_FIRST_PASS,
	TIME_FROM_STORED_LAYER,
	TIME_FROM_VERSION,
	TIME_FROM_SPOOL,
};

static enum time_origin origin_of(const struct entry *file, uint64_t *version)
{
	const struct layer *stored;

	if (file->size <= FILE_TIME_BUFFER_LIMIT)
		return TIME_FROM_BUFFER;
	/* A dry run has only estimated this file, which a build would spool. */
	if (!file->source->ops)
		return TIME_FROM_FIRST_PASS;
	stored = layer_source_stored_in(file);
	if (stored && stored->info.has_times)
		return TIME_FROM_STORED_LAYER;
	*version = file->sha256 ? hash64(file->sha256, DIGEST_SIZE) : file->version;
	if (!file->sha256 && !stored && !archive_member_version(file, version) && file->source->local &&
	    !file->source->remote)
		return TIME_FROM_FIRST_PASS;
	return *version ? TIME_FROM_VERSION : TIME_FROM_SPOOL;
}

static uint64_t bytes_of_origin(const struct entries *members, enum time_origin origin)
{
	uint64_t bytes = 0, version;

	for (size_t i = 0; i < members->count; i++)
		if (origin_of(members->items[i], &version) == origin)
			bytes += members->items[i]->size;
	return bytes;
}

uint64_t times_spool_size(const struct entries *members)
{
	return bytes_of_origin(members, TIME_FROM_SPOOL);
}

bool times_follow_versions(const struct entries *members)
{
	return bytes_of_origin(members, TIME_FROM_VERSION) != 0;
}

/* On some processors the kernel copies several times slower to an address just past the start of a page. */
static void reserve(struct times *times, size_t size)
{
	if (size <= times->buffer_size)
		return;
	free(times->buffer);
	times->buffer_size = ROUND_UP(size, HASH_STEP);
	times->buffer = memory_checked(aligned_alloc(PAGE, times->buffer_size));
}

/* Takes `content`, which is NULL if it did not open. With a spool, the bytes are kept there. */
static bool hash_large(struct times *times, struct large_file *file, struct reader *content, struct scratch_file *spool,
		       struct error *err)
{
	AUTO(reader) *owned = content;
	ssize_t got = -1;

	reserve(times, HASH_STEP);
	time_hasher_start(&times->timer);
	while (owned && (got = reader_read(owned, times->buffer, HASH_STEP, err)) > 0) {
		time_hasher_add(&times->timer, times->buffer, (size_t)got);
		if (spool && !scratch_file_append(spool, times->buffer, (size_t)got, err))
			return false;
	}
	if (got < 0)
		return false;
	file->mtime = time_hasher_result(&times->timer);
	return true;
}

static bool fill_spool(struct times *times, const struct resources *resources, const struct entries *members,
		       uint64_t expected, struct error *err)
{
	SCOPED(entries) spooled = { 0 };
	AUTO(prefetch_run) *run = NULL;
	uint64_t version;

	times->spool = scratch_file_open(resources->pack_scratch, expected, err);
	if (!times->spool)
		return false;
	for (size_t i = 0; i < members->count; i++) {
		struct entries *list =
			origin_of(members->items[i], &version) == TIME_FROM_SPOOL ? &spooled : &times->unspooled;

		LIST_PUSH(list, members->items[i]);
	}
	run = prefetch_run_open(resources->prefetch, spooled.items, spooled.count);
	for (size_t i = 0; i < times->large.count; i++) {
		struct large_file *file = &times->large.items[i];

		file->offset = times->spool->size;
		if (file->is_spooled &&
		    !hash_large(times, file, prefetch_read(run, file->entry, err), times->spool, err))
			return false;
	}
	return true;
}

bool times_prepare(struct times *times, const struct resources *resources, const struct entries *members,
		   bool holds_scratch, struct error *err)
{
	uint64_t spool_size = times_spool_size(members);

	for (size_t i = 0; i < members->count; i++) {
		const struct entry *entry = members->items[i];
		uint64_t version = 0;
		enum time_origin origin = origin_of(entry, &version);
		struct large_file file = { entry, .is_spooled = origin == TIME_FROM_SPOOL };

		if (origin == TIME_FROM_BUFFER)
			continue;
		if (origin == TIME_FROM_VERSION)
			file.mtime = file_time_of_hash(hash64_pair(version, entry->size));
		if (origin == TIME_FROM_STORED_LAYER &&
		    !stored_layer_time(layer_source_stored_in(entry)->stored, entry->detail, &file.mtime, err))
			return false;
		if (origin == TIME_FROM_FIRST_PASS && entry->size >= EARLY_PASS_SIZE &&
		    !hash_large(times, &file, source_read(entry, err), NULL, err))
			return false;
		LIST_PUSH(&times->large, file);
	}
	return !spool_size || fill_spool(times, resources, members, holds_scratch ? 0 : spool_size, err);
}

static struct reader *read_small(struct times *times, struct prefetch_run *run, const struct entry *file,
				 uint32_t *mtime, struct error *err)
{
	AUTO(reader) *content = prefetch_read(run, file, err);

	/* Asking for a spare byte reaches the end, where the size and the hash are checked. */
	reserve(times, file->size + 1);
	if (!content || reader_fill(content, times->buffer, file->size + 1, err) < 0)
		return NULL;
	*mtime = file_time_of_content(times->buffer, file->size);
	return reader_of_memory(times->buffer, file->size);
}

struct reader *times_read(struct times *times, struct prefetch_run *run, const struct entry *file, uint32_t *mtime,
			  struct error *err)
{
	struct large_file *large;

	if (file->size <= FILE_TIME_BUFFER_LIMIT)
		return read_small(times, run, file, mtime, err);
	large = &times->large.items[times->next_large++];
	if (!large->mtime && !hash_large(times, large, source_read(file, err), NULL, err))
		return NULL;
	*mtime = large->mtime;
	return large->is_spooled ? reader_of_file(times->spool->fd, large->offset, file->size)
				 : prefetch_read(run, file, err);
}

void times_release(struct times *times)
{
	free(times->large.items);
	scratch_file_close(times->spool);
	entries_release(&times->unspooled);
	free(times->buffer);
	time_hasher_release(&times->timer);
}
