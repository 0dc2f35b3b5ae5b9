#include "databake/layer/check_read.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"

#define CHUNK_LIMIT (4 * MiB)
#define ROOT_LIMIT (32 * MiB) /* twice what the largest layer needs */
/* The last pages cover the metadata, which every reader wants, so they come in the root's request. */
#define PAGES_WITH_ROOT 17
#define PAGES_PER_REQUEST 256
#define LEARNED_STATES 65536

struct check_page {
	uint64_t number;
	struct digest states[STATES_PER_PAGE];
};

static bool damaged_table(struct error *err, const char *cause)
{
	return error_of_kind(err, ERROR_DAMAGED, "the check table is damaged: %s", cause);
}

bool check_table_begin(struct check_table *table, const struct layer_info *layer, struct blob_origin origin,
		       struct error *err)
{
	const struct check_info *info = &layer->check;

	*table = (struct check_table){ .origin = origin, .blob = layer->blob, .published = info->chunk != 0 };
	if (table->published) {
		if (info->chunk % SHA256_BLOCK_SIZE || info->chunk > CHUNK_LIMIT || info->offset % SHA256_BLOCK_SIZE)
			return damaged_table(err, "its chunk size or offset is not valid");
		table->covered = info->offset;
		table->chunk = info->chunk;
		table->root_digest = info->root;
		table->layout = check_layout(info->offset, info->chunk);
		if (info->offset > layer->blob.size || table->layout.size != layer->blob.size - info->offset ||
		    table->layout.pages > ROOT_LIMIT / DIGEST_SIZE)
			return damaged_table(err, "its size is not valid");
	} else {
		table->covered = layer->blob.size;
		table->chunk = CHECK_CHUNK;
		while (table->chunk < CHUNK_LIMIT && table->covered / table->chunk > LEARNED_STATES)
			table->chunk *= 2;
	}
	pthread_mutex_init(&table->lock, NULL);
	return true;
}

void check_table_release(struct check_table *table)
{
	for (size_t i = 0; i < CHECK_CACHED_PAGES; i++)
		free(table->pages[i]);
	buffer_release(&table->root);
	buffer_release(&table->learned);
	pthread_mutex_destroy(&table->lock);
}

size_t check_table_page_size(const struct check_table *table, uint64_t number)
{
	return MIN(CHECK_PAGE, table->layout.root_offset - number * CHECK_PAGE);
}

bool check_table_verify_root(const struct check_table *table, const void *root, struct error *err)
{
	struct digest digest = digest_of(root, table->layout.root_size);

	return digest_equal(&digest, &table->root_digest) || damaged_table(err, "its root does not match the manifest");
}

bool check_table_verify_page(const struct check_table *table, const char *root, uint64_t number, const void *data,
			     struct error *err)
{
	struct digest digest = digest_of(data, check_table_page_size(table, number));

	return memcmp(&digest, root + number * DIGEST_SIZE, DIGEST_SIZE) == 0 ||
	       damaged_table(err, "a page does not match its root");
}

static const struct check_page *keep_page(struct check_table *table, uint64_t number, const void *data,
					  struct error *err)
{
	struct check_page **slot = &table->pages[number % CHECK_CACHED_PAGES];

	if (!check_table_verify_page(table, table->root.data, number, data, err))
		return NULL;
	if (!*slot)
		*slot = NEW(struct check_page);
	(*slot)->number = number;
	memcpy((*slot)->states, data, check_table_page_size(table, number));
	return *slot;
}

static bool load_root(struct check_table *table, struct error *err)
{
	const struct check_layout *layout = &table->layout;
	uint64_t first = layout->pages - MIN(layout->pages, PAGES_WITH_ROOT), start = first * CHECK_PAGE;
	AUTO(reader) *input =
		table->origin.open(table->origin.context, table->covered + start, layout->size - start, err);
	AUTO_FREE char *tail = memory_zeroed(1, layout->size - start);

	if (!input || !reader_exactly(input, tail, layout->size - start, err) || !reader_drain(input, err))
		return false;
	const char *root = tail + (layout->root_offset - start);

	if (!check_table_verify_root(table, root, err))
		return false;
	buffer_add(&table->root, root, layout->size - layout->root_offset);
	for (uint64_t number = first; number < layout->pages; number++)
		if (!keep_page(table, number, tail + (number - first) * CHECK_PAGE, err))
			return false;
	return true;
}

static bool copy_states(struct check_table *table, uint64_t first, size_t count, struct digest *states,
			struct error *err)
{
	uint64_t end = MIN(ROUND_UP((first + count) * DIGEST_SIZE, CHECK_PAGE), table->layout.root_offset);
	AUTO(reader) *input = NULL;

	if (!table->root.size && !load_root(table, err))
		return false;
	while (count) {
		uint64_t number = first / STATES_PER_PAGE, start = number * CHECK_PAGE;
		const struct check_page *page = table->pages[number % CHECK_CACHED_PAGES];
		size_t within = first % STATES_PER_PAGE, taken = MIN(count, STATES_PER_PAGE - within);

		if (input || !page || page->number != number) {
			char data[CHECK_PAGE];

			if (!input)
				input = table->origin.open(table->origin.context, table->covered + start, end - start,
							   err);
			if (!input || !reader_exactly(input, data, check_table_page_size(table, number), err))
				return false;
			page = keep_page(table, number, data, err);
			if (!page)
				return false;
		}
		memcpy(states, page->states + within, taken * DIGEST_SIZE);
		states += taken;
		first += taken;
		count -= taken;
	}
	return !input || reader_drain(input, err);
}

bool check_table_states(struct check_table *table, uint64_t first, size_t count, struct digest *states,
			struct error *err)
{
	if (!table->published) {
		if (!table->learned.size)
			return error_set(err, "the layer has no check table");
		memcpy(states, table->learned.data + first * DIGEST_SIZE, count * DIGEST_SIZE);
		return true;
	}
	pthread_mutex_lock(&table->lock);
	bool ok = copy_states(table, first, count, states, err);

	pthread_mutex_unlock(&table->lock);
	return ok;
}

size_t check_table_chunk_size(const struct check_table *table, uint64_t index)
{
	return MIN(table->chunk, table->covered - index * table->chunk);
}

bool check_table_verify(const struct check_table *table, uint64_t index, const void *data,
			const struct digest states[2], struct error *err)
{
	uint64_t offset = index * table->chunk;
	size_t size = check_table_chunk_size(table, index);
	struct sha256 hash;

	sha256_resume(&hash, &states[0], offset);
	sha256_add(&hash, data, size);
	/* A blob can end inside a SHA-256 block, so a learned table ends with the digest instead of a state. */
	struct digest after = offset + size == table->blob.size ? sha256_end(&hash) : sha256_state(&hash);

	if (!digest_equal(&after, &states[1]))
		return error_of_kind(err, ERROR_DAMAGED,
				     "bytes %" PRIu64 " to %" PRIu64 " are damaged: they do not match their checksum",
				     offset, offset + size - 1);
	return true;
}

bool check_table_close_chain(struct check_table *table, struct error *err)
{
	const size_t batch = PAGES_PER_REQUEST * STATES_PER_PAGE;
	struct digest state;
	struct sha256 hash;

	if (!table->published)
		return check_table_states(table, 0, 1, &state, err);
	sha256_begin(&hash);
	struct digest initial = sha256_state(&hash);
	AUTO_FREE struct digest *states = memory_zeroed(MIN(batch, table->layout.states), DIGEST_SIZE);

	if (!check_table_states(table, table->layout.states - 1, 1, &state, err))
		return false;
	sha256_resume(&hash, &state, table->covered);
	for (uint64_t first = 0; first < table->layout.states; first += batch) {
		size_t count = MIN(batch, table->layout.states - first);

		if (!cancel_check(err) || !check_table_states(table, first, count, states, err))
			return false;
		if (first == 0 && !digest_equal(&states[0], &initial))
			return damaged_table(err, "it does not start from SHA-256's initial state");
		sha256_add(&hash, states, count * DIGEST_SIZE);
	}
	sha256_add(&hash, table->root.data, table->root.size);
	state = sha256_end(&hash);
	return digest_equal(&state, &table->blob.digest) || damaged_table(err, "it does not lead to the blob's digest");
}

struct learner {
	struct reader reader;
	struct check_table *table;
	struct reader *input;
	struct report *progress;
	struct sha256 hash;
	struct buffer states;
	uint64_t offset;
};

static bool learner_finish(struct learner *self, struct error *err)
{
	struct sha256 hash = self->hash;
	struct digest digest = sha256_end(&hash);

	if (self->offset != self->table->covered || !digest_equal(&digest, &self->table->blob.digest))
		return error_of_kind(err, ERROR_DAMAGED, "the blob is damaged: it does not match its digest");
	if (!self->table->learned.size) {
		buffer_add(&self->states, &digest, DIGEST_SIZE);
		self->table->learned = self->states;
		self->states = (struct buffer){ 0 };
	}
	return true;
}

static ssize_t learner_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct learner *self = (struct learner *)reader;
	uint32_t chunk = self->table->chunk;
	ssize_t got = cancel_check(err) ? reader_read(self->input, data, size, err) : -1;

	if (got <= 0)
		return got == 0 && learner_finish(self, err) ? 0 : -1;
	for (size_t done = 0, step; done < (size_t)got; done += step, self->offset += step) {
		if (self->offset % chunk == 0) {
			struct digest state = sha256_state(&self->hash);

			buffer_add(&self->states, &state, DIGEST_SIZE);
		}
		step = MIN((size_t)got - done, chunk - self->offset % chunk);
		sha256_add(&self->hash, (char *)data + done, step);
	}
	REPORT_ADD(self->progress, done_bytes, got);
	return got;
}

static void learner_close(struct reader *reader)
{
	struct learner *self = (struct learner *)reader;

	reader_close(self->input);
	buffer_release(&self->states);
	free(self);
}

struct reader *check_table_learn(struct check_table *table, struct report *progress, struct error *err)
{
	struct reader *input = table->origin.open(table->origin.context, 0, table->blob.size, err);

	if (!input)
		return NULL;
	struct learner *self = NEW(struct learner);

	*self = (struct learner){
		.reader = { learner_read, learner_close }, .table = table, .input = input, .progress = progress
	};
	sha256_begin(&self->hash);
	return &self->reader;
}
