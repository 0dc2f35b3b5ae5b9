#include "index.h"

#include <assert.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/endian.h"
#include "databake/base/memory.h"

#define WAYS 16
#define OFFSET_UNIT 512
/* Four entries for each 32 KiB chunk: buckets then rarely overflow, and evicted chunks are remembered for a while. */
#define CACHE_BYTES_PER_INDEX_BYTE 512
#define BYTES_MIN (64 * KiB)

struct index_entry {
	le64 tag;
	le32 segment, offset;
};

struct bucket {
	struct index_entry entries[WAYS];
};
static_assert(sizeof(struct bucket) * INDEX_GROUP == INDEX_PAGE, "the cache's format");

uint64_t chunk_index_bytes(uint64_t limit)
{
	uint64_t bytes = BYTES_MIN;

	while (bytes < limit / CACHE_BYTES_PER_INDEX_BYTE)
		bytes *= 2;
	return bytes;
}

static off_t bucket_offset(uint64_t bytes, uint64_t tag)
{
	return (off_t)(tag % (bytes / sizeof(struct bucket)) * sizeof(struct bucket));
}

static void read_buckets(int fd, struct bucket *buckets, size_t size, off_t offset)
{
	if (pread(fd, buckets, size, offset) != (ssize_t)size)
		memset(buckets, 0, size);
}

void chunk_index_flush(struct index_view *view)
{
	if (view->changed)
		(void)!pwrite(view->fd, view->page, INDEX_PAGE, (off_t)view->offset);
	view->changed = false;
}

static struct bucket *bucket_for(struct index_view *view, uint64_t tag)
{
	uint64_t offset = (uint64_t)bucket_offset(chunk_index_bytes(view->limit), tag), within = offset % INDEX_PAGE;

	if (!view->loaded || view->offset != offset - within) {
		chunk_index_flush(view);
		view->loaded = true;
		view->offset = offset - within;
		read_buckets(view->fd, (struct bucket *)view->page, INDEX_PAGE, (off_t)view->offset);
	}
	return (struct bucket *)(view->page + within);
}

struct chunk_location chunk_index_find(struct index_view *view, uint64_t tag)
{
	const struct bucket *bucket = bucket_for(view, tag);

	for (const struct index_entry *entry = bucket->entries; entry < bucket->entries + WAYS; entry++)
		if (LE_GET(entry->tag) == tag)
			return (struct chunk_location){ (uint32_t)LE_GET(entry->segment),
							LE_GET(entry->offset) * OFFSET_UNIT };
	return (struct chunk_location){ 0 };
}

static uint64_t worth(struct ledger *ledger, const struct index_entry *entry)
{
	uint32_t id = (uint32_t)LE_GET(entry->segment);

	if (!id || SEGMENT_CLOCK(id) > ledger->clock)
		return 0;
	return ledger_find(ledger, id) ? (1ULL << 32) + id : id;
}

static struct index_entry *entry_for(struct ledger *ledger, struct bucket *bucket, uint64_t tag)
{
	struct index_entry *least = NULL;
	uint64_t least_worth = UINT64_MAX;

	for (struct index_entry *entry = bucket->entries; entry < bucket->entries + WAYS; entry++) {
		if (LE_GET(entry->tag) == tag)
			return entry;
		uint64_t value = least_worth ? worth(ledger, entry) : 0;

		if (!least || value < least_worth) {
			least = entry;
			least_worth = value;
		}
	}
	return least;
}

void chunk_index_add(struct index_view *view, struct ledger *ledger, uint64_t tag, struct chunk_location location)
{
	struct index_entry *entry = entry_for(ledger, bucket_for(view, tag), tag);

	LE_SET(entry->tag, tag);
	LE_SET(entry->segment, location.segment);
	LE_SET(entry->offset, location.offset / OFFSET_UNIT);
	view->changed = true;
}

/* Moves the entries of one page that belong elsewhere in a table of the ledger's size. */
static void rehash_page(int fd, struct ledger *ledger, off_t offset)
{
	uint64_t bytes = chunk_index_bytes(ledger->limit);
	struct bucket page[INDEX_GROUP];
	struct index_view elsewhere = { fd, ledger->limit };
	bool changed = false;

	read_buckets(fd, page, sizeof(page), offset);
	for (size_t i = 0; i < (size_t)INDEX_GROUP * WAYS; i++) {
		struct index_entry *entry = &page[i / WAYS].entries[i % WAYS];
		struct chunk_location location = { (uint32_t)LE_GET(entry->segment),
						   LE_GET(entry->offset) * OFFSET_UNIT };
		off_t home = bucket_offset(bytes, LE_GET(entry->tag));

		if (!location.segment || (home >= offset && home < offset + (off_t)sizeof(page)))
			continue;
		if (ledger_find(ledger, location.segment))
			chunk_index_add(&elsewhere, ledger, LE_GET(entry->tag), location);
		*entry = (struct index_entry){ 0 };
		changed = true;
	}
	chunk_index_flush(&elsewhere);
	if (changed)
		(void)!pwrite(fd, page, sizeof(page), offset);
}

bool chunk_index_resize(int fd, struct ledger *ledger, struct error *err)
{
	off_t wanted = (off_t)chunk_index_bytes(ledger->limit), page = INDEX_PAGE;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_errno(err, "read the index");
	if (status.st_size == wanted)
		return true;
	if (status.st_size < wanted && ftruncate(fd, wanted) < 0)
		return error_errno(err, "write the index");
	/* Most of the index of a large, nearly empty cache is a hole. */
	for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0 && at < status.st_size; at += page) {
		at -= at % page;
		rehash_page(fd, ledger, at);
	}
	return ftruncate(fd, wanted) == 0 || error_errno(err, "write the index");
}
