#include "ledger.h"

#include <assert.h>
#include <libdeflate.h>
#include <string.h>

#include "databake/base/endian.h"
#include "databake/cache/cache.h"

#define MAGIC "DBKCACHE"

struct stored_segment {
	le32 id, owner, used_clock, used_time;
	le64 size, filled;
};

struct stored_ledger {
	char magic[8];
	le32 version;
	le32 crc; /* of all that follows */
	le32 clock, count;
	le64 limit, blob_bytes;
	le64 counts[CACHE_COUNTS];
	uint8_t zeros[56];
	struct stored_segment segments[];
};
static_assert(sizeof(struct stored_ledger) == 128 && sizeof(struct stored_segment) == 32, "the cache's format");

static size_t stored_size(size_t count)
{
	return sizeof(struct stored_ledger) + count * sizeof(struct stored_segment);
}

static uint32_t checksum(const struct stored_ledger *stored)
{
	size_t start = offsetof(struct stored_ledger, clock);

	return libdeflate_crc32(0, (const char *)stored + start, stored_size(LE_GET(stored->count)) - start);
}

static bool parse_segments(struct ledger *ledger, const struct stored_ledger *stored)
{
	uint32_t previous = 0;

	for (ledger->count = 0; ledger->count < LE_GET(stored->count); ledger->count++) {
		const struct stored_segment *from = &stored->segments[ledger->count];
		struct segment *segment = &ledger->segments[ledger->count];

		*segment = (struct segment){ (uint32_t)LE_GET(from->id),
					     (uint32_t)LE_GET(from->owner),
					     (uint32_t)LE_GET(from->used_clock),
					     (uint32_t)LE_GET(from->used_time),
					     LE_GET(from->size),
					     LE_GET(from->filled) };
		if (segment->id <= previous || SEGMENT_CLOCK(segment->id) > ledger->clock ||
		    SEGMENT_CLASS(segment->id) >= SEGMENT_CLASSES || segment->size > LEDGER_SIZE_MAX ||
		    segment->filled > segment->size)
			return false;
		previous = segment->id;
	}
	return true;
}

bool ledger_parse(struct ledger *ledger, const void *data, size_t size, struct error *err)
{
	const struct stored_ledger *stored = data;
	bool ours = size >= offsetof(struct stored_ledger, crc) && memcmp(stored->magic, MAGIC, strlen(MAGIC)) == 0;

	if (ours && LE_GET(stored->version) > CACHE_VERSION) {
		error_set(err, "it has format %u, and this databake knows only format %d",
			  (unsigned)LE_GET(stored->version), CACHE_VERSION);
		return error_hint(err, "upgrade databake, or name another directory with --cache-dir");
	}
	if (ours && size >= sizeof(*stored) && LE_GET(stored->count) <= LEDGER_SEGMENTS_MAX &&
	    size >= stored_size(LE_GET(stored->count)) && LE_GET(stored->crc) == checksum(stored)) {
		ledger->clock = (uint32_t)LE_GET(stored->clock);
		ledger->limit = LE_GET(stored->limit);
		ledger->blob_bytes = LE_GET(stored->blob_bytes);
		for (size_t i = 0; i < CACHE_COUNTS; i++)
			ledger->counts[i] = LE_GET(stored->counts[i]);
		if (ledger->clock < LEDGER_CLOCK_MAX && ledger->limit >= CACHE_SIZE_MIN &&
		    ledger->limit <= LEDGER_SIZE_MAX && ledger->blob_bytes <= LEDGER_SIZE_MAX &&
		    parse_segments(ledger, stored))
			return true;
	}
	return error_of_kind(err, ERROR_DAMAGED, "its ledger is damaged");
}

size_t ledger_encode(const struct ledger *ledger, void *data)
{
	struct stored_ledger *stored = memset(data, 0, sizeof(*stored));

	memcpy(stored->magic, MAGIC, sizeof(stored->magic));
	LE_SET(stored->version, CACHE_VERSION);
	LE_SET(stored->clock, ledger->clock);
	LE_SET(stored->count, ledger->count);
	LE_SET(stored->limit, ledger->limit);
	LE_SET(stored->blob_bytes, ledger->blob_bytes);
	for (size_t i = 0; i < CACHE_COUNTS; i++)
		LE_SET(stored->counts[i], ledger->counts[i]);
	for (size_t i = 0; i < ledger->count; i++) {
		const struct segment *segment = &ledger->segments[i];
		struct stored_segment *to = &stored->segments[i];

		LE_SET(to->id, segment->id);
		LE_SET(to->owner, segment->owner);
		LE_SET(to->used_clock, segment->used_clock);
		LE_SET(to->used_time, segment->used_time);
		LE_SET(to->size, segment->size);
		LE_SET(to->filled, segment->filled);
	}
	LE_SET(stored->crc, checksum(stored));
	return stored_size(ledger->count);
}

struct segment *ledger_find(struct ledger *ledger, uint32_t id)
{
	size_t low = 0, high = ledger->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (ledger->segments[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low < ledger->count && ledger->segments[low].id == id ? &ledger->segments[low] : NULL;
}

void ledger_remove(struct ledger *ledger, struct segment *segment)
{
	ledger->count--;
	memmove(segment, segment + 1, (size_t)(ledger->segments + ledger->count - segment) * sizeof(*segment));
}
