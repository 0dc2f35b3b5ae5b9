/* Gets a part of a blob from memory, else from the disk cache, else from the origin along with its neighbours. */
#include "blob_fetch.h"

#include <string.h>

#include "databake/base/cancel.h"

#define DAMAGE_TRIES 3
/* Waking a reader for every chunk would cost more than copying it. */
#define PUBLISH_EVERY 8
/* The last pages cover the metadata, which every reader wants, so they come in the root's request. */
#define PAGES_WITH_ROOT 17
/* With a disk cache the states of the last 2 GiB come with the root, and the others for 64 MiB at a time. */
#define KEPT_PAGES_WITH_ROOT FETCH_PARTS_MAX
#define KEPT_PAGE_GROUP 16

/* Consecutive parts, from request.first on, that this thread has claimed. */
struct run {
	struct deferred_fetch deferred; /* first, so that it leads to its run */
	struct checked_blob *blob;
	struct fetch_request request; /* `end` is that of the turns which it has */
	size_t count, verified, published;
	struct cache_entry *wanted; /* one of the entries */
	struct error err;
	struct cache_entry *entries[FETCH_PARTS_MAX];
	struct digest states[FETCH_PARTS_MAX + 1];
};

struct byte_range checked_blob_locate(const struct checked_blob *blob, enum blob_part part, uint64_t index)
{
	const struct check_table *table = &blob->table;
	const struct check_layout *layout = &table->layout;

	if (part == PART_CHUNK)
		return (struct byte_range){ index * table->chunk,
					    MIN(table->chunk, table->covered - index * table->chunk) };
	if (part == PART_PAGE)
		return (struct byte_range){ table->covered + index * CHECK_PAGE, check_table_page_size(table, index) };
	/* The table's padding follows the root. Only checked_blob_close_chain() looks at that. */
	return (struct byte_range){ table->covered + layout->root_offset, layout->size - layout->root_offset };
}

bool checked_blob_is_metadata(const struct checked_blob *blob, enum blob_part part, uint64_t index)
{
	/* The first chunk has the superblock. */
	return part != PART_CHUNK || index == 0 || (index + 1) * blob->table.chunk > blob->metadata_offset;
}

static struct byte_range range_at(const struct run *run, size_t i)
{
	return checked_blob_locate(run->blob, run->request.part, run->request.first + i);
}

static bool get_root(struct checked_blob *blob, const struct fetch_request *cause, struct error *err)
{
	struct fetch_request request = { PART_ROOT, 0, 0, 1, cause->purpose, cause->deadline };
	struct cache_entry *root, *none = NULL;

	if (blob->root)
		return true;
	if (!(root = checked_blob_fetch(blob, &request, err)))
		return false;
	if (!atomic_compare_exchange_strong(&blob->root, &none, root))
		cache_entry_release(root);
	return true;
}

bool blob_fetch_states(struct checked_blob *blob, const struct fetch_request *cause, uint64_t first, size_t count,
		       struct digest *states, struct error *err)
{
	const struct check_table *table = &blob->table;
	uint64_t group = blob->origin.disk ? KEPT_PAGE_GROUP : 1;
	uint64_t end = MIN(ROUND_UP((first + count - 1) / STATES_PER_PAGE + 1, group), table->layout.pages);

	if (table->absent)
		return true;
	if (!table->published) {
		if (!table->learned.size)
			return error_set(err, "the layer has no check table");
		memcpy(states, table->learned.data + first * DIGEST_SIZE, count * DIGEST_SIZE);
		return true;
	}
	if (!get_root(blob, cause, err))
		return false;
	for (size_t done = 0, step; done < count; done += step) {
		uint64_t number = (first + done) / STATES_PER_PAGE;
		size_t within = (first + done) % STATES_PER_PAGE;
		struct fetch_request request = *cause;

		request.part = PART_PAGE;
		request.index = number;
		request.first = number - number % group;
		request.end = end;
		AUTO(cache_entry) *page = checked_blob_fetch(blob, &request, err);

		if (!page)
			return false;
		step = MIN(count - done, STATES_PER_PAGE - within);
		memcpy(states + done, page->data + within * DIGEST_SIZE, step * DIGEST_SIZE);
	}
	return true;
}

/* Gets what verifies the run. Pages are asked for only once the root is there. */
static bool get_proof(struct run *run, struct error *err)
{
	return run->request.part != PART_CHUNK ||
	       blob_fetch_states(run->blob, &run->request, run->request.first, run->count + 1, run->states, err);
}

/* Verifies the first `count` entries that are not verified yet: one, or two chunks. */
static bool verify_next(struct run *run, size_t count, struct error *err)
{
	const struct check_table *table = &run->blob->table;
	const struct cache_entry *root = run->blob->root;
	size_t i = run->verified;
	const void *data[] = { run->entries[i]->data, run->entries[i + count - 1]->data };
	size_t sound;

	if (run->request.part == PART_CHUNK)
		sound = check_table_verify_chunks(table, run->request.first + i, data, count, &run->states[i], err);
	else if (run->request.part == PART_PAGE)
		sound = check_table_verify_page(table, root->data, run->request.first + i, data[0], err);
	else
		sound = check_table_verify_root(table, data[0], err);
	run->verified += sound;
	return sound == count;
}

static enum lru_list list_for(const struct run *run)
{
	const struct blob_origin *origin = &run->blob->origin;
	const struct fetch_request *request = &run->request;

	if (request->part == PART_CHUNK && (request->purpose == FETCH_FOR_DISK || !origin->memory))
		return LRU_READ;
	if (checked_blob_is_metadata(run->blob, request->part, request->first))
		return LRU_METADATA;
	return origin->local ? LRU_READ : LRU_UNREAD;
}

static void publish(struct run *run)
{
	cache_entries_publish(run->entries + run->published, run->verified - run->published, list_for(run));
	run->published = run->verified;
}

/* Publishes the verified entries, and fails the rest. */
static void settle(struct run *run)
{
	publish(run);
	for (size_t i = run->verified; i < run->count; i++)
		cache_entry_fail(run->entries[i], &run->err);
}

/* Once the run is settled: stores it, and releases all but the entry that is wanted. */
static void finish(struct run *run)
{
	const struct blob_origin *origin = &run->blob->origin;

	if (origin->disk)
		origin->disk->store(origin->context, &run->request, run->entries, run->verified);
	for (size_t i = 0; i < run->count; i++)
		if (run->entries[i] != run->wanted)
			cache_entry_release(run->entries[i]);
}

static bool verify_up_to(struct run *run, size_t count, struct error *err)
{
	while (run->verified < count)
		if (!verify_next(run, run->request.part == PART_CHUNK ? MIN(2, count - run->verified) : 1, err))
			return false;
	return true;
}

static struct cache_entry *claim(struct checked_blob *blob, enum blob_part part, uint64_t index)
{
	return cache_entry_claim(blob->partition, (struct cache_key){ index, part }, &blob->loader);
}

static void claim_following(struct run *run, uint64_t end)
{
	struct cache_entry *entry;

	while (run->request.first + run->count < end &&
	       (entry = claim(run->blob, run->request.part, run->request.first + run->count)))
		run->entries[run->count++] = entry;
}

static void allocate(struct run *run)
{
	for (size_t i = 0; i < run->count; i++)
		cache_entry_allocate(run->entries[i], range_at(run, i).length);
}

/* Loads the wanted part, and those behind it that the request covers. The run then holds only the wanted one again. */
static bool load_from_disk(struct run *run, const struct fetch_request *request)
{
	const struct blob_origin *origin = &run->blob->origin;
	size_t stored = origin->disk->count_stored(origin->context, request);

	if (!stored)
		return false;
	claim_following(run, request->index + stored);
	allocate(run);
	bool has_proof = get_proof(run, &run->err);

	for (int place = 0; has_proof && place < 2 && !run->verified; place++) {
		size_t loaded = origin->disk->load(origin->context, &run->request, place, run->entries, run->count);

		if (!verify_up_to(run, loaded, &run->err) && place == 0)
			report_detail(origin->report, "in the cache, %s; fetching them again", run->err.message);
	}
	publish(run);
	/* Whoever waits for one of the others will claim it. */
	for (error_set(&run->err, "the cache has lost a chunk"); run->count > 1;) {
		if (--run->count >= run->verified)
			cache_entry_fail(run->entries[run->count], &run->err);
		cache_entry_release(run->entries[run->count]);
	}
	return run->verified > 0;
}

static void give_up_turns(const struct run *run, uint64_t first, uint64_t end)
{
	const struct blob_origin *origin = &run->blob->origin;

	if (origin->disk && first < end)
		origin->disk->store(origin->context, &(struct fetch_request){ run->request.part, first, first, end },
				    NULL, 0);
}

/* Claims the neighbours that are missing too. */
static void widen(struct run *run, struct fetch_request wanted)
{
	const struct blob_origin *origin = &run->blob->origin;
	size_t part_size = wanted.part == PART_CHUNK ? run->blob->table.chunk : CHECK_PAGE;
	size_t max = MIN(FETCH_PARTS_MAX, FETCH_BYTES_MAX / part_size);
	struct cache_entry *entry;

	wanted.first = MAX(wanted.first, wanted.index - MIN(wanted.index, max));
	wanted.end = MIN(wanted.end, wanted.index + max);
	if (origin->disk)
		origin->disk->take_turns(origin->context, &wanted);
	claim_following(run, wanted.end);
	while (run->count < max && run->request.first > wanted.first &&
	       (entry = claim(run->blob, wanted.part, run->request.first - 1))) {
		memmove(run->entries + 1, run->entries, run->count++ * sizeof(struct cache_entry *));
		run->entries[0] = entry;
		run->request.first--;
	}
	run->request.end = run->request.first + run->count;
	give_up_turns(run, wanted.first, run->request.first);
	give_up_turns(run, run->request.end, wanted.end);
}

/* Asks for the bytes from `start` to the end of the run. */
static struct reader *open_origin(const struct run *run, uint64_t start, struct error *err)
{
	const struct blob_origin *origin = &run->blob->origin;
	struct byte_range last = range_at(run, run->count - 1);

	if (!cancel_check(err))
		return NULL;
	return origin->open(origin->context, (struct byte_range){ start, last.offset + last.length - start },
			    run->request.deadline, err);
}

static void note_arrival(struct run *run, size_t i)
{
	run->entries[i]->missed = run->request.purpose == FETCH_FOR_READER;
	run->blob->loader.progressed = run->entries[i]->fetched_at = clock_seconds();
}

static bool receive(struct run *run, size_t i, struct reader *input, struct error *err)
{
	struct cache_entry *entry = run->entries[i];

	cache_entry_allocate(entry, range_at(run, i).length);
	if (!reader_exactly(input, entry->data, entry->size, err))
		return false;
	note_arrival(run, i);
	return true;
}

static bool receive_rest(struct run *run, struct reader *input, struct error *err)
{
	while (run->verified < run->count) {
		size_t wanted = run->request.part == PART_CHUNK ? MIN(2, run->count - run->verified) : 1, got = 0;

		while (got < wanted && receive(run, run->verified + got, input, err))
			got++;
		if ((got && !verify_next(run, got, err)) || got < wanted)
			return false;
		if (run->verified - run->published >= PUBLISH_EVERY)
			publish(run);
	}
	/* A response that was read to its end leaves its connection fit for the next. */
	reader_read(input, &(char){ 0 }, 1, err);
	return true;
}

static bool fetch_rest(struct run *run, struct error *err)
{
	AUTO(reader) *input = open_origin(run, range_at(run, run->verified).offset, err);

	return input && receive_rest(run, input, err);
}

/* Keeps those of the pages from `first` on that are sound. Any other is fetched when it is needed. */
static void keep_pages(const struct run *of_root, uint64_t first, const char *data)
{
	struct checked_blob *blob = of_root->blob;
	struct run run = { .blob = blob,
			   .request = { .part = PART_PAGE, .first = first, .purpose = of_root->request.purpose } };
	struct cache_entry *entry;

	for (uint64_t number = first; number < blob->table.layout.pages; number++, data += CHECK_PAGE) {
		if (!check_table_verify_page(&blob->table, of_root->entries[0]->data, number, data, &run.err) ||
		    !(entry = claim(blob, PART_PAGE, number)))
			break;
		cache_entry_allocate(entry, check_table_page_size(&blob->table, number));
		memcpy(entry->data, data, entry->size);
		run.entries[run.count++] = entry;
	}
	run.verified = run.count;
	settle(&run);
	finish(&run);
}

static bool fetch_root(struct run *run, struct error *err)
{
	const struct check_table *table = &run->blob->table;
	uint64_t count = run->blob->origin.disk ? KEPT_PAGES_WITH_ROOT : PAGES_WITH_ROOT;
	uint64_t first = table->layout.pages - MIN(table->layout.pages, count);
	size_t size = table->layout.root_offset - first * CHECK_PAGE;
	AUTO_FREE char *pages = memory_resize(NULL, 1, size);
	AUTO(reader) *input = open_origin(run, table->covered + first * CHECK_PAGE, err);

	if (!input || !reader_exactly(input, pages, size, err) || !receive_rest(run, input, err))
		return false;
	keep_pages(run, first, pages);
	return true;
}

static void warn_of_damage(const struct run *run)
{
	report_warning(run->blob->origin.report, "blob %s: %s; fetching again",
		       digest_format(&run->blob->table.blob.digest).text, run->err.message);
}

/* Damage on the way, or in one replica, may not happen again. */
static void fetch(struct run *run)
{
	const struct blob_origin *origin = &run->blob->origin;

	for (unsigned tries = 0; !(run->request.part == PART_ROOT ? fetch_root : fetch_rest)(run, &run->err);) {
		if (!origin->disk || run->err.kind != ERROR_DAMAGED ||
		    (!origin->report_damage(origin->context) && ++tries == DAMAGE_TRIES))
			break;
		warn_of_damage(run);
	}
	settle(run);
}

static struct deferred_fetch *defer(struct run *run)
{
	struct run *kept = memory_resize(NULL, 1, sizeof(*kept));
	struct deferred_fetch *fetch = &kept->deferred;

	allocate(run);
	memcpy(kept, run, offsetof(struct run, entries) + run->count * sizeof(struct cache_entry *));
	memcpy(kept->states, run->states, (run->count + 1) * sizeof(*run->states));
	fetch->range.offset = range_at(run, 0).offset;
	for (; fetch->part_count < run->count; fetch->part_count++) {
		const struct cache_entry *entry = run->entries[fetch->part_count];

		fetch->parts[fetch->part_count] = (struct iovec){ entry->data, entry->size };
		fetch->range.length += entry->size;
	}
	return fetch;
}

/* Publishes or fails an entry that the caller has claimed, and still holds afterwards, unless it sets *deferred. */
static void load(struct checked_blob *blob, const struct fetch_request *request, struct cache_entry *entry,
		 struct deferred_fetch **deferred)
{
	const struct blob_disk_ops *disk = blob->origin.disk;
	struct run run;

	memset(&run, 0, offsetof(struct run, err));
	run.blob = blob;
	run.request = *request;
	run.request.first = run.request.end = request->index;
	run.wanted = run.entries[run.count++] = entry;
	bool has_proof = !disk || get_proof(&run, &run.err);

	if (has_proof && disk && load_from_disk(&run, request))
		return;
	if (has_proof && disk && disk->await_turn(blob->origin.context, request) && load_from_disk(&run, request)) {
		give_up_turns(&run, request->index, request->index + 1);
		return;
	}
	if (has_proof)
		widen(&run, *request);
	if (!has_proof || !get_proof(&run, &run.err)) {
		settle(&run);
	} else if (deferred && run.count <= DEFERRED_PARTS_MAX) {
		*deferred = defer(&run);
		return;
	} else {
		fetch(&run);
	}
	finish(&run);
}

struct cache_entry *checked_blob_fetch_or_defer(struct checked_blob *blob, const struct fetch_request *request,
						struct deferred_fetch **deferred, struct error *err)
{
	struct cache_key key = { request->index, request->part };

	for (;;) {
		bool claimed;
		struct cache_entry *entry = cache_entry_get(blob->partition, key, &blob->loader, &claimed);

		if (!entry) {
			cancel_check(err);
			return NULL;
		}
		if (claimed)
			load(blob, request, entry, deferred);
		if (deferred && *deferred)
			return NULL;
		if (!entry->failure)
			return entry;
		*err = *entry->failure;
		cache_entry_release(entry);
		/* Whoever failed may have had an earlier deadline, or have failed at another chunk. */
		if (claimed || !cancel_check(err) ||
		    (err->kind == ERROR_TRANSIENT && clock_seconds() >= request->deadline))
			return NULL;
	}
}

struct cache_entry *checked_blob_fetch(struct checked_blob *blob, const struct fetch_request *request,
				       struct error *err)
{
	return checked_blob_fetch_or_defer(blob, request, NULL, err);
}

void deferred_fetch_arrived(struct deferred_fetch *fetch, const struct error *failure)
{
	struct run *run = (struct run *)fetch;

	for (size_t i = 0; !failure && i < run->count; i++)
		note_arrival(run, i);
	if (failure) {
		run->err = *failure;
	} else if (!verify_up_to(run, run->count, &run->err)) {
		run->blob->origin.report_damage(run->blob->origin.context);
		warn_of_damage(run);
	}
	settle(run);
}

void deferred_fetch_receive(struct deferred_fetch *deferred)
{
	fetch((struct run *)deferred);
}

struct cache_entry *deferred_fetch_finish(struct deferred_fetch *fetch, struct error *err)
{
	AUTO_FREE struct run *run = (struct run *)fetch;

	finish(run);
	if (!run->wanted->failure)
		return run->wanted;
	*err = *run->wanted->failure;
	cache_entry_release(run->wanted);
	return NULL;
}

bool checked_blob_fetch_ahead(struct checked_blob *blob, const struct fetch_request *request, struct error *err)
{
	AUTO(cache_entry) *entry = claim(blob, request->part, request->index);

	if (!entry)
		return true;
	load(blob, request, entry, NULL);
	if (entry->failure)
		*err = *entry->failure;
	return !entry->failure;
}
