#include "databake/layer/checked_blob.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/layer/check_read.h"

#define CACHE_LIMIT (32 * MiB)
#define CACHE_SLOTS_LIMIT 1024
#define READ_AHEAD_LIMIT (2 * MiB)
#define STATE_WINDOW 32768 /* 1 MiB of states, which cover 1 GiB */

struct cached_chunk {
	uint64_t index;
	char data[];
};

struct checked_blob {
	struct ranged ranged;
	struct check_table table;
	/* Held across a fetch, so that threads that miss the same chunk make one request. */
	pthread_mutex_t lock;
	/* A chunk's slot is its index modulo their number: metadata is one run of chunks, so it never collides. */
	struct cached_chunk **slots;
	size_t slot_count;
};

/* Consecutive chunks from one request. */
struct chunk_run {
	struct check_table *table;
	struct reader *input;
	uint64_t next, end;
	struct digest *states;
	uint64_t states_first, states_end; /* the chunks that `states` can verify */
};

static void chunk_run_release(struct chunk_run *run)
{
	if (run->input)
		reader_close(run->input);
	free(run->states);
}

static bool chunk_run_read(struct chunk_run *run, void *data, struct error *err)
{
	struct check_table *table = run->table;
	uint64_t index = run->next;

	if (!cancel_check(err))
		return false;
	if (index >= run->states_end) {
		size_t count = MIN(run->end - index, STATE_WINDOW);

		run->states = memory_resize(run->states, count + 1, DIGEST_SIZE);
		if (!check_table_states(table, index, count + 1, run->states, err))
			return false;
		run->states_first = index;
		run->states_end = index + count;
	}
	if (!run->input) {
		uint64_t start = index * table->chunk, end = MIN(run->end * table->chunk, table->covered);

		run->input = table->origin.open(table->origin.context, start, end - start, err);
	}
	if (!run->input || !reader_exactly(run->input, data, check_table_chunk_size(table, index), err) ||
	    !check_table_verify(table, index, data, &run->states[index - run->states_first], err))
		return false;
	/* A response that was read to its end leaves its connection fit for the next. */
	return ++run->next < run->end || reader_drain(run->input, err);
}

struct range_reader {
	struct reader reader;
	struct chunk_run run;
	uint64_t offset, end;
	char chunk[]; /* the one before run.next, while `offset` is inside it */
};

static ssize_t range_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct range_reader *self = (struct range_reader *)reader;
	size_t chunk = self->run.table->chunk, done = 0;

	size = MIN(size, self->end - self->offset);
	while (done < size) {
		size_t within = self->offset % chunk, step = MIN(size - done, chunk - within);
		char *out = (char *)data + done;

		if (self->offset / chunk == self->run.next &&
		    !chunk_run_read(&self->run, step == chunk ? out : self->chunk, err))
			return -1;
		if (step < chunk)
			memcpy(out, self->chunk + within, step);
		done += step;
		self->offset += step;
	}
	return (ssize_t)done;
}

static void range_close(struct reader *reader)
{
	chunk_run_release(&((struct range_reader *)reader)->run);
	free(reader);
}

struct reader *checked_blob_read(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err)
{
	struct check_table *table = &blob->table;

	if (offset > table->covered || length > table->covered - offset) {
		error_of_kind(err, ERROR_DAMAGED, "the layer is damaged: it points past its own end");
		return NULL;
	}
	struct range_reader *self = memory_zeroed(1, sizeof(*self) + table->chunk);

	self->reader = (struct reader){ range_read, range_close };
	self->run.table = table;
	self->run.next = offset / table->chunk;
	self->run.end = (offset + length + table->chunk - 1) / table->chunk;
	self->offset = offset;
	self->end = offset + length;
	return &self->reader;
}

static struct cached_chunk *find_chunk(const struct checked_blob *blob, uint64_t index)
{
	struct cached_chunk *chunk = blob->slots[index % blob->slot_count];

	return chunk && chunk->index == index ? chunk : NULL;
}

static bool fetch_chunks(struct checked_blob *blob, uint64_t first, uint64_t end, struct error *err)
{
	struct check_table *table = &blob->table;

	end = MIN(end, first + blob->slot_count);
	end = MIN(end, (table->covered + table->chunk - 1) / table->chunk);
	while (first < end && find_chunk(blob, first))
		first++;
	while (first < end && find_chunk(blob, end - 1))
		end--;
	SCOPED(chunk_run) run = { .table = table, .next = first, .end = end };

	for (uint64_t index = first; index < end; index++) {
		struct cached_chunk **slot = &blob->slots[index % blob->slot_count];

		if (!*slot)
			*slot = memory_resize(NULL, 1, sizeof(**slot) + MIN(table->chunk, table->covered));
		(*slot)->index = UINT64_MAX;
		if (!chunk_run_read(&run, (*slot)->data, err))
			return false;
		(*slot)->index = index;
	}
	return true;
}

/* As many chunks as are cached just before this one: requests double in size for a reader that keeps going. */
static uint64_t read_ahead(const struct checked_blob *blob, uint64_t index)
{
	uint64_t count = 0, most = MIN(index, READ_AHEAD_LIMIT / blob->table.chunk);

	while (count < most && find_chunk(blob, index - count - 1))
		count++;
	/* It stops at what is cached already, which would otherwise be fetched again. */
	for (uint64_t ahead = 1; ahead < count; ahead++)
		if (find_chunk(blob, index + ahead))
			return ahead;
	return count;
}

static bool cached_read(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct checked_blob *blob = (struct checked_blob *)ranged;
	size_t chunk = blob->table.chunk;
	uint64_t end = (offset + size + chunk - 1) / chunk;
	bool ok = true;

	pthread_mutex_lock(&blob->lock);
	for (size_t done = 0, step; ok && done < size; done += step, offset += step) {
		uint64_t index = offset / chunk;

		step = MIN(size - done, chunk - offset % chunk);
		if (!find_chunk(blob, index)) {
			uint64_t ahead = index + read_ahead(blob, index);

			ok = fetch_chunks(blob, index, MAX(end, ahead), err);
		}
		if (ok)
			memcpy((char *)data + done, blob->slots[index % blob->slot_count]->data + offset % chunk, step);
	}
	pthread_mutex_unlock(&blob->lock);
	return ok;
}

struct ranged *checked_blob_ranged(struct checked_blob *blob)
{
	return &blob->ranged;
}

bool checked_blob_prefetch(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err)
{
	size_t chunk = blob->table.chunk;

	if (offset >= blob->table.covered || !length)
		return true;
	length = MIN(length, blob->table.covered - offset);
	pthread_mutex_lock(&blob->lock);
	bool ok = fetch_chunks(blob, offset / chunk, (offset + length + chunk - 1) / chunk, err);

	pthread_mutex_unlock(&blob->lock);
	return ok;
}

void checked_blob_drop_cache(struct checked_blob *blob)
{
	pthread_mutex_lock(&blob->lock);
	for (size_t i = 0; i < blob->slot_count; i++)
		free(TAKE(blob->slots[i]));
	pthread_mutex_unlock(&blob->lock);
}

struct checked_blob *checked_blob_open(const struct layer_info *layer, struct blob_origin origin, struct error *err)
{
	AUTO_FREE struct checked_blob *blob = NEW(struct checked_blob);

	if (!check_table_begin(&blob->table, layer, origin, err))
		return NULL;
	blob->ranged = (struct ranged){ .size = blob->table.covered, .read_at = cached_read };
	blob->slot_count = MIN(MIN(CACHE_LIMIT, blob->table.covered) / blob->table.chunk + 1, CACHE_SLOTS_LIMIT);
	blob->slots = memory_zeroed(blob->slot_count, sizeof(*blob->slots));
	pthread_mutex_init(&blob->lock, NULL);
	return TAKE(blob);
}

void checked_blob_close(struct checked_blob *blob)
{
	checked_blob_drop_cache(blob);
	pthread_mutex_destroy(&blob->lock);
	check_table_release(&blob->table);
	free(blob->slots);
	free(blob);
}

struct reader *checked_blob_learn(struct checked_blob *blob, struct report *progress, struct error *err)
{
	return check_table_learn(&blob->table, progress, err);
}

bool checked_blob_close_chain(struct checked_blob *blob, struct error *err)
{
	return check_table_close_chain(&blob->table, err);
}
