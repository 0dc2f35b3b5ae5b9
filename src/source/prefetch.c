#include "databake/source/prefetch.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/pool.h"

#define THREADS 64
#define SLOTS 64
#define PART_SIZE (8 * MiB)
#define RUN_BUDGET (32 * MiB)
#define STEP (256 * KiB)
/* The kernel reads ahead within a local file, but not from one file to the next. */
#define COLD_FILE_LIMIT (512 * KiB)
#define COLD_RUN_BUDGET (2 * MiB)
#define COLD_SAMPLES 8

struct prefetch {
	struct pool *pool;
};

/* One request: a small file, or a part of a large one. */
struct slot {
	struct prefetch_run *run;
	const struct entry *entry;
	uint64_t offset;
	size_t size;
	char *data;
	bool done;
	struct error *error;
	size_t index; /* of the entry */
};

struct prefetch_run {
	struct prefetch *prefetch;
	struct entry *const *entries;
	size_t count;
	size_t reached;    /* the entry that was last asked for */
	size_t next_entry; /* with next_offset: where the next request starts */
	uint64_t next_offset;
	struct slot slots[SLOTS]; /* a ring of the requests from `head` up to `tail` */
	size_t head, tail, held_bytes;
	bool cold; /* its local files are not in memory */
	atomic_bool closing;
	pthread_mutex_t lock;
	pthread_cond_t fetched;
};

static bool is_fetched_ahead(const struct prefetch_run *run, const struct entry *entry)
{
	struct source *source = entry->source;

	if (entry->type != ENTRY_FILE || !entry->size || entry->size == SIZE_UNKNOWN)
		return false;
	if (!source->remote)
		return run->cold && source->would_wait && entry->size <= COLD_FILE_LIMIT;
	if (source->is_streamed && source->is_streamed(entry))
		return false;
	return entry->size <= PART_SIZE || !source->seekable || source->seekable(source, entry);
}

static bool fetch(struct slot *slot, struct error *err)
{
	const struct entry *entry = slot->entry;
	uint64_t length = slot->size == entry->size ? SIZE_UNKNOWN : slot->size;
	AUTO(reader) *reader = NULL;
	size_t done = 0;

	while (!slot->run->closing) {
		ssize_t got;

		reader = reader ? reader : entry->source->ops->open(entry->source, entry, slot->offset, length, err);
		/* The spare byte shows a reply that is too long. */
		got = reader ? reader_read(reader, slot->data + done, MIN(STEP, slot->size + 1 - done), err) : -1;
		if (got < 0)
			return false;
		done += (size_t)got;
		if (!got || done > slot->size)
			return done == slot->size || error_set(err, "its size is not the one that was listed");
	}
	return error_of_kind(err, ERROR_CANCELLED, "interrupted");
}

static bool run_slot(void *context, void *item, struct error *err)
{
	struct slot *slot = item;
	struct prefetch_run *run = slot->run;
	bool ok = fetch(slot, err);

	(void)context;
	pthread_mutex_lock(&run->lock);
	if (!ok) {
		slot->error = NEW(struct error);
		*slot->error = *err;
	}
	slot->done = true;
	pthread_cond_signal(&run->fetched);
	pthread_mutex_unlock(&run->lock);
	return true;
}

struct prefetch *prefetch_start(void)
{
	struct prefetch *prefetch = NEW(struct prefetch);

	prefetch->pool = pool_start(THREADS, run_slot, NULL);
	return prefetch;
}

void prefetch_stop(struct prefetch *prefetch)
{
	struct error ignored;

	pool_finish(prefetch->pool, &ignored);
	free(prefetch);
}

static void request_more(struct prefetch_run *run)
{
	while (run->next_entry < run->count && run->tail - run->head < SLOTS) {
		const struct entry *entry = run->entries[run->next_entry];
		size_t size = MIN(entry->size - run->next_offset, PART_SIZE);
		struct slot *slot = &run->slots[run->tail % SLOTS];

		if (!run->next_offset && !is_fetched_ahead(run, entry)) {
			run->next_entry++;
			continue;
		}
		if (run->held_bytes + size > (entry->source->remote ? RUN_BUDGET : COLD_RUN_BUDGET))
			return;
		*slot = (struct slot){
			run, entry, run->next_offset, size, memory_resize(NULL, size + 1, 1), .index = run->next_entry
		};
		run->tail++;
		run->held_bytes += size;
		run->next_offset = (run->next_offset + size) % entry->size;
		run->next_entry += !run->next_offset;
		if (!pool_submit(run->prefetch->pool, slot))
			run_slot(NULL, slot, &(struct error){ 0 });
	}
}

static struct slot *await_head(struct prefetch_run *run)
{
	struct slot *slot = &run->slots[run->head % SLOTS];

	pthread_mutex_lock(&run->lock);
	while (!slot->done)
		pthread_cond_wait(&run->fetched, &run->lock);
	pthread_mutex_unlock(&run->lock);
	return slot;
}

static void drop_head(struct prefetch_run *run)
{
	struct slot *slot = await_head(run);

	free(slot->data);
	free(slot->error);
	run->held_bytes -= slot->size;
	run->head++;
}

/* Handing a cached file to another thread costs more than reading it. */
static bool is_cold(struct entry *const *entries, size_t count)
{
	unsigned waits = 0;

	for (size_t i = 0; count >= COLD_SAMPLES && i < COLD_SAMPLES; i++) {
		const struct entry *entry = entries[count / COLD_SAMPLES * i];

		waits += entry->type == ENTRY_FILE && entry->size && entry->source->would_wait &&
			 entry->source->would_wait(entry);
	}
	return waits >= COLD_SAMPLES / 4;
}

struct prefetch_run *prefetch_run_open(struct prefetch *prefetch, struct entry *const *entries, size_t count)
{
	struct prefetch_run *run = NEW(struct prefetch_run);

	run->prefetch = prefetch;
	run->entries = entries;
	run->count = count;
	run->cold = is_cold(entries, count);
	pthread_mutex_init(&run->lock, NULL);
	pthread_cond_init(&run->fetched, NULL);
	return run;
}

void prefetch_run_close(struct prefetch_run *run)
{
	if (!run)
		return;
	run->closing = true;
	while (run->head < run->tail)
		drop_head(run);
	pthread_mutex_destroy(&run->lock);
	pthread_cond_destroy(&run->fetched);
	free(run);
}

struct slot_reader {
	struct reader reader;
	struct prefetch_run *run;
	uint64_t offset, size;
};

static ssize_t slot_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct slot_reader *file = (struct slot_reader *)self;
	const struct slot *slot;
	size_t start;

	if (file->offset == file->size)
		return 0;
	slot = await_head(file->run);
	if (slot->error) {
		*err = *slot->error;
		return -1;
	}
	start = file->offset - slot->offset;
	size = MIN(size, slot->size - start);
	memcpy(data, slot->data + start, size);
	file->offset += size;
	if (start + size == slot->size) {
		drop_head(file->run);
		request_more(file->run);
	}
	return (ssize_t)size;
}

struct reader *prefetch_read(struct prefetch_run *run, const struct entry *entry, struct error *err)
{
	struct slot_reader *file;

	request_more(run);
	if (!is_fetched_ahead(run, entry))
		return source_read(entry, err);
	while (run->reached < run->count && run->entries[run->reached] != entry)
		run->reached++;
	/* Whatever lies before it belongs to files that were skipped or closed early. */
	while (run->head < run->tail && run->slots[run->head % SLOTS].index < run->reached) {
		drop_head(run);
		request_more(run);
	}
	/* A source may have become seekable only after this file was passed over. */
	if (run->head == run->tail || run->slots[run->head % SLOTS].entry != entry ||
	    run->slots[run->head % SLOTS].offset)
		return source_read(entry, err);
	file = NEW(struct slot_reader);
	*file = (struct slot_reader){ { slot_read, reader_free }, run, 0, entry->size };
	if (entry->size > PART_SIZE && entry->source->check_joined)
		return source_checked(entry, entry->source->check_joined(entry, &file->reader));
	return source_checked(entry, &file->reader);
}
