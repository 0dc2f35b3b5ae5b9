/* Finds, loads and stores the parts of a lazy layer on the disk. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/endian.h"
#include "databake/io/file.h"
#include "private.h"

/* Of chunks that are read from the disk at once. */
#define LOAD_MAX 32

static uint64_t tag_of(const struct lazy_layer *layer, enum blob_part part, uint64_t index)
{
	struct {
		uint8_t identity[16];
		le64 group;
	} name;

	memcpy(name.identity, layer->identity.bytes, sizeof(name.identity));
	LE_SET(name.group, index / INDEX_GROUP * 4 + part);
	return hash64(&name, sizeof(name)) ^ index % INDEX_GROUP;
}

static struct disk *disk_of(const struct lazy_layer *layer)
{
	return layer->image->cache->disk;
}

bool lazy_layer_is_on_disk(const struct lazy_layer *layer, struct index_view *view, enum blob_part part, uint64_t index)
{
	return disk_has(disk_of(layer), view, tag_of(layer, part, index));
}

static bool is_metadata(const struct lazy_layer *layer, const struct fetch_request *request, uint64_t index)
{
	return checked_blob_is_metadata(layer->blob, request->part, index);
}

static size_t count_stored(void *context, const struct fetch_request *request)
{
	const struct lazy_layer *layer = context;
	struct index_view view = disk_view(disk_of(layer));
	bool alone = request->purpose == FETCH_FOR_DISK || is_metadata(layer, request, request->index);
	uint64_t index = request->index, end = alone ? index + 1 : MIN(request->end, index + LOAD_MAX);

	while (index < end && (alone || !is_metadata(layer, request, index)) &&
	       (layer->whole || lazy_layer_is_on_disk(layer, &view, request->part, index)))
		index++;
	return index - request->index;
}

static void describe(const struct lazy_layer *layer, enum blob_part part, uint64_t first,
		     struct cache_entry *const *entries, size_t count, struct chunk *chunks)
{
	for (size_t i = 0; i < count; i++)
		chunks[i] = (struct chunk){ tag_of(layer, part, first + i), entries[i]->data, entries[i]->size };
}

/* The second place is the blob that a full mount may have left here, or some of it. */
static size_t load_parts(void *context, const struct fetch_request *request, bool second,
			 struct cache_entry *const *entries, size_t count)
{
	struct lazy_layer *layer = context;
	struct chunk chunks[LOAD_MAX];

	describe(layer, request->part, request->first, entries, count, chunks);
	if (!second)
		return disk_get(disk_of(layer), chunks, count, layer->owner);
	AUTO_FD int fd = layer->whole ? disk_open_file(disk_of(layer), blob_name(&layer->key).text, O_RDONLY) : -1;
	uint64_t offset = checked_blob_locate(layer->blob, request->part, request->first).offset;

	if (fd < 0)
		layer->whole = false;
	return fd >= 0 && chunks_read(fd, chunks, count, offset) ? count : 0;
}

/* Data and metadata go to different segments, so one request never has both. */
static bool may_join(const struct lazy_layer *layer, const struct fetch_request *request, struct index_view *view,
		     uint64_t index)
{
	return is_metadata(layer, request, index) == is_metadata(layer, request, request->index) &&
	       !lazy_layer_is_on_disk(layer, view, request->part, index);
}

static void narrow_request(void *context, struct fetch_request *request)
{
	const struct lazy_layer *layer = context;
	struct index_view view = disk_view(disk_of(layer));
	uint64_t first = request->index, end = request->index + 1;

	while (end < request->end && may_join(layer, request, &view, end))
		end++;
	while (first > request->first && may_join(layer, request, &view, first - 1))
		first--;
	request->first = first;
	request->end = end;
}

static int64_t lock_byte(const struct lazy_layer *layer, const struct fetch_request *request, uint64_t index)
{
	return LOCK_FETCHES + (int64_t)((tag_of(layer, request->part, 0) >> 4) + index);
}

static bool await_turn(void *context, const struct fetch_request *request)
{
	return disk_await_fetch(disk_of(context), lock_byte(context, request, request->index));
}

static void take_turns(void *context, struct fetch_request *request)
{
	const struct lazy_layer *layer = context;
	int64_t base = lock_byte(layer, request, 0);

	narrow_request(context, request);
	int64_t first = base + (int64_t)request->first, end = base + (int64_t)request->end;

	disk_lock_fetches(disk_of(layer), base + (int64_t)request->index, &first, &end);
	request->first = (uint64_t)(first - base);
	request->end = (uint64_t)(end - base);
	/* Another process may have stored some of them just before. */
	narrow_request(context, request);
	disk_unlock_fetches(disk_of(layer), first, base + (int64_t)request->first);
	disk_unlock_fetches(disk_of(layer), base + (int64_t)request->end, end);
}

static void store_parts(void *context, const struct fetch_request *request, struct cache_entry *const *entries,
			size_t count)
{
	const struct lazy_layer *layer = context;
	/* Pages are fetched for a chunk that is claimed meanwhile, and that a reader may want. */
	struct admission admission = { .metadata = is_metadata(layer, request, request->first),
				       .free_space_only = request->purpose == FETCH_FOR_DISK,
				       .may_wait = request->purpose == FETCH_FOR_DISK && request->part == PART_CHUNK };
	struct chunk chunks[FETCH_PARTS_MAX];

	describe(layer, request->part, request->first, entries, count, chunks);
	if (count && !disk_put(disk_of(layer), chunks, count, layer->owner, admission) && admission.may_wait)
		layer->image->disk_full = true;
	disk_unlock_fetches(disk_of(layer), lock_byte(layer, request, request->first),
			    lock_byte(layer, request, request->end));
}

const struct blob_disk_ops lazy_layer_disk_ops = { count_stored, load_parts, await_turn, take_turns, store_parts };
