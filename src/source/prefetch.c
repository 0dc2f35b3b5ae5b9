#include "databake/source/prefetch.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/budget.h"
#include "databake/base/cancel.h"
#include "databake/base/pool.h"

#define THREADS 64
#define SLOTS 64
#define PART_SIZE (8 * MiB)
#define RUN_BUDGET (32 * MiB)
#define STEP (256 * KiB)
/* A stream that brings its first part at a lower rate, in bytes a second, is left for parallel ranges. */
#define SLOW_STREAM 24e6
/* The kernel reads ahead within a local file, but not from one file to the next. */
#define COLD_FILE_LIMIT (512 * KiB)
#define COLD_RUN_BUDGET (2 * MiB)
#define COLD_SAMPLES 8

struct prefetch {
	struct pool *pool;
	struct budget budget;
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
	size_t head, tail;
	struct budget_share share;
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

struct prefetch *prefetch_start(uint64_t max_bytes)
{
	struct prefetch *prefetch = NEW(struct prefetch);

	prefetch->budget.limit = max_bytes;
	prefetch->pool = pool_start(THREADS, run_slot, NULL);
	return prefetch;
}

void prefetch_stop(struct prefetch *prefetch)
{
	struct error ignored;

	pool_finish(prefetch->pool, &ignored);
	free(prefetch);
}

static bool starts_as_stream(const struct entry *entry)
{
	return entry->source->is_rate_limited && entry->size > RUN_BUDGET;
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
		if (starts_as_stream(entry) && (!run->next_offset || entry->source->is_rate_limited(entry)))
			return;
		if (run->share.held + size > (entry->source->remote ? RUN_BUDGET : COLD_RUN_BUDGET) ||
		    !budget_take(&run->share, size))
			return;
		*slot = (struct slot){
			run, entry, run->next_offset, size, memory_resize(NULL, size + 1, 1), .index = run->next_entry
		};
		run->tail++;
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
	budget_return(&run->share, slot->size);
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
	run->share.budget = &prefetch->budget;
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

/* Reads a file from its slots. Where there is no slot for the next byte, the rest is read as one stream. */
struct file_reader {
	struct reader reader;
	struct prefetch_run *run;
	const struct entry *entry;
	uint64_t offset;
	struct reader *stream;
	bool may_split; /* The stream has not yet shown its speed. */
	double waited;
};

static bool has_slot(const struct file_reader *file)
{
	const struct prefetch_run *run = file->run;

	return run->head < run->tail && run->slots[run->head % SLOTS].entry == file->entry;
}

static ssize_t read_slot(struct file_reader *file, void *data, size_t size, struct error *err)
{
	const struct slot *slot = await_head(file->run);
	size_t start = file->offset - slot->offset;

	if (slot->error) {
		*err = *slot->error;
		return -1;
	}
	size = MIN(size, slot->size - start);
	memcpy(data, slot->data + start, size);
	file->offset += size;
	if (start + size == slot->size) {
		drop_head(file->run);
		request_more(file->run);
	}
	return (ssize_t)size;
}

static void split_if_slow(struct file_reader *file)
{
	file->may_split = false;
	if ((double)file->offset >= file->waited * SLOW_STREAM)
		return;
	file->run->next_offset = file->offset;
	request_more(file->run);
	if (has_slot(file))
		reader_close(TAKE(file->stream));
}

static ssize_t read_stream(struct file_reader *file, void *data, size_t size, struct error *err)
{
	struct source *source = file->entry->source;

	if (!file->stream && !(file->stream = source->ops->open(source, file->entry, file->offset, SIZE_UNKNOWN, err)))
		return -1;
	double began = file->may_split ? clock_seconds() : 0;
	ssize_t got = reader_read(file->stream, data, size, err);

	if (got <= 0)
		return got;
	file->offset += (uint64_t)got;
	if (file->may_split) {
		file->waited += clock_seconds() - began;
		if (file->offset < file->entry->size &&
		    (file->offset >= PART_SIZE || file->waited * SLOW_STREAM >= PART_SIZE))
			split_if_slow(file);
	}
	return got;
}

static ssize_t read_file(struct reader *self, void *data, size_t size, struct error *err)
{
	struct file_reader *file = (struct file_reader *)self;

	if (file->stream)
		return read_stream(file, data, size, err);
	if (file->offset == file->entry->size)
		return 0;
	return has_slot(file) ? read_slot(file, data, size, err) : read_stream(file, data, size, err);
}

static void close_file(struct reader *self)
{
	struct file_reader *file = (struct file_reader *)self;

	if (file->stream)
		reader_close(file->stream);
	free(file);
}

/* Whatever lies before the entry belongs to files that were skipped, streamed or closed early. */
static void move_to(struct prefetch_run *run, const struct entry *entry)
{
	while (run->reached < run->count && run->entries[run->reached] != entry)
		run->reached++;
	if (run->next_entry < run->reached) {
		run->next_entry = run->reached;
		run->next_offset = 0;
	}
	while (run->head < run->tail && run->slots[run->head % SLOTS].index < run->reached)
		drop_head(run);
	request_more(run);
}

struct reader *prefetch_read(struct prefetch_run *run, const struct entry *entry, struct error *err)
{
	struct file_reader *file;

	move_to(run, entry);
	if (!is_fetched_ahead(run, entry))
		return source_read(entry, err);
	file = NEW(struct file_reader);
	*file = (struct file_reader){ { read_file, close_file }, run, entry };
	/* A source may have become seekable only after this file was passed over. */
	file->may_split = starts_as_stream(entry) && run->next_entry == run->reached;
	if (entry->size > PART_SIZE && entry->source->check_joined)
		return source_checked(entry, entry->source->check_joined(entry, &file->reader));
	return source_checked(entry, &file->reader);
}
