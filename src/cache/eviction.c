/*
 * What the cache keeps. Epochs over more data than fits give LRU no hits, because it evicts each chunk just before
 * its next use. So a full cache keeps what it has, and lets the rest pass through a few segments. What it has gives
 * way only to data that comes back much sooner than that does, or when no mount is using it.
 */
#include <fcntl.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "disk.h"

#define SEGMENT_MIN (256 * KiB)
#define SEGMENT_LARGE GiB
#define SEGMENT_MAX (1024 * GiB)
#define TRANSIENT_FRACTION 32
#define SOONER_FACTOR 4
#define DIR_GROWTH (32 * KiB)
#define IN_USE_SECONDS 1.0

static uint64_t segment_size(uint64_t limit)
{
	uint64_t max = MIN(MAX(SEGMENT_LARGE, limit / (LEDGER_SEGMENTS_MAX / 2)), SEGMENT_MAX);

	return ROUND_UP(MAX(MIN(limit / 256, max), SEGMENT_MIN), 32 * KiB);
}

uint64_t disk_overhead(const struct disk *disk)
{
	return file_footprint(chunk_index_bytes(disk->ledger.limit)) + file_footprint(LEDGER_BYTES_MAX) +
	       disk->dir_bytes + DIR_GROWTH;
}

static uint64_t class_bytes(const struct ledger *ledger, enum segment_class class)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < ledger->count; i++)
		if (SEGMENT_CLASS(ledger->segments[i].id) == class)
			bytes += file_footprint(ledger->segments[i].size);
	return bytes;
}

static bool has_space(const struct disk *disk, uint64_t bytes)
{
	const struct ledger *ledger = &disk->ledger;

	for (enum segment_class class = 0; class < SEGMENT_CLASSES; class ++)
		bytes += class_bytes(ledger, class);
	return ledger->count < LEDGER_SEGMENTS_MAX && bytes + disk_overhead(disk) + ledger->blob_bytes <= ledger->limit;
}

static struct segment *newest(struct ledger *ledger, enum segment_class class)
{
	for (size_t i = ledger->count; i-- > 0;)
		if (SEGMENT_CLASS(ledger->segments[i].id) == class)
			return &ledger->segments[i];
	return NULL;
}

static struct segment *least_recently_used(struct ledger *ledger, enum segment_class class)
{
	struct segment *found = NULL;

	for (struct segment *segment = ledger->segments; segment < ledger->segments + ledger->count; segment++)
		if (SEGMENT_CLASS(segment->id) == class && (!found || segment->used_clock < found->used_clock))
			found = segment;
	return found;
}

static struct segment *oldest_unused_segment(struct disk *disk)
{
	struct ledger *ledger = &disk->ledger;
	struct segment *found = NULL;

	for (struct segment *segment = ledger->segments; segment < ledger->segments + ledger->count; segment++)
		if ((!found || segment->used_time < found->used_time) && !disk_owner_is_mounted(disk, segment->owner))
			found = segment;
	return found;
}

/* Lazy mounts read from a whole blob where there is one, but do not pin it. */
static const struct cache_file *oldest_blob(const struct disk *disk, const struct cache_files *files, bool even_lazy)
{
	const struct cache_file *found = NULL;

	for (const struct cache_file *file = files->items; file < files->items + files->count && !file->segment; file++)
		if ((!found || file->used_time < found->used_time) &&
		    (even_lazy || !disk_owner_is_mounted(disk, owner_of(&file->blob))) && !blob_is_pinned(disk, file))
			found = file;
	return found;
}

/* Evicts `segment`, which may be NULL, or a blob that has gone unused for longer. */
static bool evict_older(struct disk *disk, struct segment *segment, bool even_lazy)
{
	SCOPED(cache_files) files = { 0 };
	const struct cache_file *blob = NULL;
	struct error ignored;

	if (disk->ledger.blob_bytes && cache_files_list(disk, &files, &ignored))
		blob = oldest_blob(disk, &files, even_lazy);
	if (blob && (!segment || blob->used_time < segment->used_time))
		return disk_remove_blob(disk, blob);
	return segment && disk_remove_segment(disk, segment);
}

bool disk_evict_unused(struct disk *disk)
{
	/* The search takes a system call for each segment, and in a full cache it mostly finds nothing. */
	if (clock_seconds() < disk->all_in_use_until)
		return false;
	if (evict_older(disk, oldest_unused_segment(disk), false))
		return true;
	disk->all_in_use_until = clock_seconds() + IN_USE_SECONDS;
	return false;
}

static bool evict_from(struct disk *disk, enum segment_class class)
{
	struct segment *segment = least_recently_used(&disk->ledger, class);

	return segment && disk_remove_segment(disk, segment);
}

static bool evict_in_use(struct disk *disk)
{
	const struct ledger *ledger = &disk->ledger;
	uint64_t transient_share = MAX(ledger->limit / TRANSIENT_FRACTION, 2 * segment_size(ledger->limit));

	return (class_bytes(ledger, SEGMENT_TRANSIENT) >= transient_share && evict_from(disk, SEGMENT_TRANSIENT)) ||
	       (class_bytes(ledger, SEGMENT_METADATA) > ledger->limit / 2 && evict_from(disk, SEGMENT_METADATA)) ||
	       evict_from(disk, SEGMENT_KEPT) || evict_from(disk, SEGMENT_TRANSIENT) || evict_older(disk, NULL, true) ||
	       evict_from(disk, SEGMENT_METADATA);
}

bool disk_make_space(struct disk *disk, uint64_t bytes)
{
	while (!has_space(disk, bytes))
		if (!disk_evict_unused(disk) && !evict_in_use(disk))
			return false;
	return true;
}

static bool comes_back_sooner(struct ledger *ledger, uint32_t last_seen)
{
	const struct segment *rival = least_recently_used(ledger, SEGMENT_KEPT);

	return rival && last_seen && last_seen <= ledger->clock && rival->used_clock < last_seen &&
	       (uint64_t)(ledger->clock - last_seen) * SOONER_FACTOR < ledger->clock - rival->used_clock;
}

/* Where data goes that the newest kept segment has no space for. */
static enum segment_class choose_class(struct disk *disk, const struct admission *admission, uint64_t footprint)
{
	while (!has_space(disk, footprint))
		if (!disk_evict_unused(disk) &&
		    (admission->free_space_only || !comes_back_sooner(&disk->ledger, admission->last_seen) ||
		     !evict_from(disk, SEGMENT_KEPT)))
			return SEGMENT_TRANSIENT;
	return SEGMENT_KEPT;
}

static struct segment *add_segment(struct disk *disk, enum segment_class class, uint64_t size, struct error *err)
{
	struct ledger *ledger = &disk->ledger;

	/* Ids must rise, so the cache starts anew when they run out. */
	if (ledger->clock + 1 >= LEDGER_CLOCK_MAX) {
		while (ledger->count)
			if (!disk_remove_segment(disk, ledger->segments))
				ledger_remove(ledger, ledger->segments);
		ledger->clock = 0;
	}
	uint32_t id = SEGMENT_ID(++ledger->clock, class);
	struct cache_name name = segment_name(id);
	AUTO_FD int fd = disk_open_file(disk, name.text, O_WRONLY | O_CREAT | O_EXCL);

	/* Sized at once, because XFS sets blocks aside past the end of a file that grows. */
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0) {
		error_errno(err, "write %s/%s", disk->path, name.text);
		return NULL;
	}
	ledger->segments[ledger->count] = (struct segment){ .id = id, .size = size };
	return &ledger->segments[ledger->count++];
}

static struct segment *open_segment(struct ledger *ledger, enum segment_class class, uint64_t bytes)
{
	struct segment *segment = newest(ledger, class);

	return segment && segment->size - segment->filled >= bytes ? segment : NULL;
}

struct segment *disk_admit(struct disk *disk, const struct admission *admission, uint64_t bytes, struct error *err)
{
	enum segment_class class = admission->metadata ? SEGMENT_METADATA : SEGMENT_KEPT;
	uint64_t size = MAX(segment_size(disk->ledger.limit), bytes);
	struct segment *segment = open_segment(&disk->ledger, class, bytes);

	if (segment)
		return segment;
	if (class == SEGMENT_KEPT)
		class = choose_class(disk, admission, file_footprint(size));
	error_set(err, "the cache is full");
	if (size > disk->ledger.limit / 4 || (class == SEGMENT_TRANSIENT && admission->free_space_only))
		return NULL;
	if (class == SEGMENT_TRANSIENT && (segment = open_segment(&disk->ledger, class, bytes)))
		return segment;
	return disk_make_space(disk, file_footprint(size)) ? add_segment(disk, class, size, err) : NULL;
}
