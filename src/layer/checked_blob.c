/* Reads ranges of a checked blob: as a stream, through the memory cache, or straight from a local file. */
#include <string.h>

#include "blob_fetch.h"
#include "databake/base/cancel.h"

#define PREFETCH_MAX (32 * MiB)
#define READ_AHEAD_MAX (2 * MiB)
/* The states of 192 MiB come in one request. Their pages must fit a blob's own cache. */
#define STATE_WINDOW (48 * (size_t)STATES_PER_PAGE)
#define TINY_READ (8 * KiB)

static const struct memory_limits own_limits = { { [LRU_METADATA] = 320 * KiB, [LRU_READ] = PREFETCH_MAX + MiB } };

static bool get_states(struct checked_blob *blob, uint64_t first, size_t count, struct digest *states,
		       struct error *err)
{
	return blob_fetch_states(blob, &(struct fetch_request){ 0 }, first, count, states, err);
}

static struct reader *open_range(const struct checked_blob *blob, struct byte_range range, struct error *err)
{
	return blob->origin.open(blob->origin.context, range, 0, err);
}

static uint64_t chunks_before(const struct checked_blob *blob, uint64_t end)
{
	return (end + blob->table.chunk - 1) / blob->table.chunk;
}

struct stream {
	struct reader reader;
	struct checked_blob *blob;
	struct reader *input;
	uint64_t offset, end;
	uint64_t next; /* the chunk that `input` is at */
	struct digest *states;
	uint64_t states_first, states_end; /* the chunks that `states` can verify */
	char *held;                        /* the chunks from `held_first` to `next`, while `offset` is inside them */
	uint64_t held_first;
	struct error *damage; /* of the chunk `next`, if it was read along with the one before */
};

/* Reads the next one or two chunks. Damage to the second is an error only once the reader gets there. */
static bool stream_next_chunks(struct stream *self, char *data, size_t count, struct error *err)
{
	struct checked_blob *blob = self->blob;
	const struct check_table *table = &blob->table;
	uint64_t index = self->next, end = chunks_before(blob, self->end), start = index * table->chunk;
	struct byte_range rest = { start, MIN(end * table->chunk, table->covered) - start };

	if (self->damage) {
		*err = *self->damage;
		return false;
	}
	if (!cancel_check(err))
		return false;
	if (index + count > self->states_end) {
		size_t window = MIN(end - index, STATE_WINDOW);

		self->states = memory_resize(self->states, window + 1, DIGEST_SIZE);
		if (!get_states(blob, index, window + 1, self->states, err))
			return false;
		self->states_first = index;
		self->states_end = index + window;
	}
	if ((!self->input && !(self->input = open_range(blob, rest, err))) ||
	    !reader_exactly(self->input, data, MIN(count * table->chunk, rest.length), err))
		return false;
	const void *chunks[] = { data, data + (count - 1) * table->chunk };
	size_t sound =
		check_table_verify_chunks(table, index, chunks, count, &self->states[index - self->states_first], err);

	if (!sound)
		return false;
	if (sound < count) {
		self->damage = NEW(struct error);
		*self->damage = *err;
	}
	self->next += sound;
	/* A response that was read to its end leaves its connection fit for the next. */
	return self->next < end || reader_drain(self->input, err);
}

static ssize_t stream_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct stream *self = (struct stream *)reader;
	size_t chunk = self->blob->table.chunk, done = 0;

	size = MIN(size, self->end - self->offset);
	while (done < size) {
		char *out = (char *)data + done;
		bool direct = false;

		if (self->offset / chunk == self->next) {
			size_t count = MIN(2, chunks_before(self->blob, self->end) - self->next);

			direct = self->offset % chunk == 0 && size - done >= count * chunk;
			if (!direct && !self->held)
				self->held = memory_resize(NULL, count, chunk);
			self->held_first = self->next;
			if (!stream_next_chunks(self, direct ? out : self->held, count, err))
				return -1;
		}
		size_t step = MIN(size - done, self->next * chunk - self->offset);

		if (!direct)
			memcpy(out, self->held + (self->offset - self->held_first * chunk), step);
		done += step;
		self->offset += step;
	}
	return (ssize_t)done;
}

static void stream_close(struct reader *reader)
{
	struct stream *self = (struct stream *)reader;

	if (self->input)
		reader_close(self->input);
	free(self->states);
	free(self->held);
	free(self->damage);
	free(self);
}

struct reader *checked_blob_read(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err)
{
	if (offset > blob->table.covered || length > blob->table.covered - offset) {
		error_of_kind(err, ERROR_DAMAGED, "the layer is damaged: it points past its own end");
		return NULL;
	}
	struct stream *self = NEW(struct stream);

	*self = (struct stream){ { stream_read, stream_close }, blob, NULL, offset, offset + length,
				 offset / blob->table.chunk };
	return &self->reader;
}

static struct cache_entry *find(struct checked_blob *blob, uint64_t index, uint64_t kind)
{
	return cache_entry_find(blob->partition, (struct cache_key){ index, kind });
}

/* As many chunks as are cached just before this one: requests double in size for a reader that keeps going. */
static uint64_t read_ahead(struct checked_blob *blob, uint64_t index)
{
	uint64_t count = 0, max = blob->origin.local ? 0 : MIN(index, READ_AHEAD_MAX / blob->table.chunk);

	for (struct cache_entry *entry; count < max && (entry = find(blob, index - count - 1, PART_CHUNK)); count++)
		cache_entry_release(entry);
	return count;
}

static bool read_exactly(struct reader *input, void *data, size_t size, struct error *err)
{
	AUTO(reader) *owned = input;

	return owned && reader_exactly(owned, data, size, err);
}

/* Reads a local chunk, and keeps the states inside it. These take a fiftieth of its space, and so last far longer. */
static struct cache_entry *load_with_steps(struct checked_blob *blob, uint64_t index, struct error *err)
{
	struct byte_range range = checked_blob_locate(blob, PART_CHUNK, index);
	size_t count = ROUND_UP(range.length, CHECK_STEP) / CHECK_STEP + 1;
	AUTO(cache_entry) *chunk =
		cache_entry_new(blob->partition, (struct cache_key){ index, PART_CHUNK }, range.length);
	AUTO(cache_entry) *steps =
		cache_entry_new(blob->partition, (struct cache_key){ index, KIND_STEPS }, count * DIGEST_SIZE);
	struct digest states[2];

	if (!get_states(blob, index, 2, states, err) ||
	    !read_exactly(open_range(blob, range, err), chunk->data, chunk->size, err) ||
	    !check_table_verify(&blob->table, range, chunk->data, states, states + 1, (void *)steps->data, err))
		return NULL;
	cache_entries_publish(&chunk, 1, LRU_READ);
	cache_entries_publish(&steps, 1, LRU_UNREAD);
	return TAKE(chunk);
}

/* With those states, a tiny range is verified without the rest of its chunk. */
static bool read_by_steps(struct checked_blob *blob, const struct cache_entry *steps, void *data, size_t size,
			  uint64_t offset, struct error *err)
{
	struct byte_range chunk = checked_blob_locate(blob, PART_CHUNK, offset / blob->table.chunk);
	const struct digest *states = (const void *)steps->data;
	size_t within = offset - chunk.offset, first = within / CHECK_STEP, end = ROUND_UP(within + size, CHECK_STEP);
	struct byte_range range = { chunk.offset + first * CHECK_STEP, MIN(end, chunk.length) - first * CHECK_STEP };
	char bytes[TINY_READ + CHECK_STEP];

	if (!read_exactly(open_range(blob, range, err), bytes, range.length, err) ||
	    !check_table_verify(&blob->table, range, bytes, states + first, states + end / CHECK_STEP, NULL, err))
		return false;
	memcpy(data, bytes + (offset - range.offset), size);
	return true;
}

/* Reads bytes of one chunk, which are part of `whole`. */
static bool read_in_chunk(struct checked_blob *blob, struct byte_range whole, void *data, size_t size, uint64_t offset,
			  struct error *err)
{
	uint64_t index = offset / blob->table.chunk;
	AUTO(cache_entry) *chunk = find(blob, index, PART_CHUNK);

	if (!chunk && blob->origin.local && whole.length <= TINY_READ &&
	    !checked_blob_is_metadata(blob, PART_CHUNK, index)) {
		AUTO(cache_entry) *steps = find(blob, index, KIND_STEPS);

		if (steps)
			return read_by_steps(blob, steps, data, size, offset, err);
		chunk = load_with_steps(blob, index, err);
	} else if (!chunk) {
		uint64_t end = blob->origin.local ? index + 1 : chunks_before(blob, whole.offset + whole.length);
		uint64_t ahead = index + read_ahead(blob, index);

		end = MIN(MAX(end, ahead), chunks_before(blob, blob->table.covered));
		chunk = checked_blob_fetch(blob, &(struct fetch_request){ PART_CHUNK, index, index, end }, err);
	}
	if (chunk)
		memcpy(data, chunk->data + offset % blob->table.chunk, size);
	return chunk != NULL;
}

static bool read_at(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct checked_blob *blob = (struct checked_blob *)ranged;
	struct byte_range whole = { offset, size };
	size_t chunk = blob->table.chunk;

	for (size_t done = 0, step; done < size; done += step, offset += step) {
		size_t left = size - done, within = offset % chunk;
		/* A reader that takes whole chunks of a local file will not come back for more of them. */
		bool direct = blob->origin.local && !within && left >= chunk;
		char *out = (char *)data + done;

		step = direct ? left - left % chunk : MIN(left, chunk - within);
		if (direct ? !read_exactly(checked_blob_read(blob, offset, step, err), out, step, err)
			   : !read_in_chunk(blob, whole, out, step, offset, err))
			return false;
	}
	return true;
}

struct ranged *checked_blob_ranged(struct checked_blob *blob)
{
	return &blob->ranged;
}

bool checked_blob_prefetch(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err)
{
	if (offset >= blob->table.covered || !length)
		return true;
	uint64_t end = chunks_before(blob, offset + MIN(MIN(length, PREFETCH_MAX), blob->table.covered - offset));

	for (uint64_t index = offset / blob->table.chunk; index < end; index++)
		if (!checked_blob_fetch_ahead(blob, &(struct fetch_request){ PART_CHUNK, index, index, end }, err))
			return false;
	return true;
}

void checked_blob_drop_cache(struct checked_blob *blob)
{
	cache_partition_evict(blob->partition, LRU_READ);
}

struct checked_blob *checked_blob_open(const struct layer_info *layer, struct blob_origin origin, struct error *err)
{
	AUTO_FREE struct checked_blob *blob = NEW(struct checked_blob);

	if (!check_table_begin(&blob->table, layer, err))
		return NULL;
	blob->ranged = (struct ranged){ .size = blob->table.covered, .read_at = read_at };
	blob->origin = origin;
	blob->metadata_offset = MIN(layer->metadata_offset, blob->table.covered);
	blob->partition = origin.memory ? cache_partition_open(origin.memory, layer, "chunks", origin.domain)
					: cache_partition_private(own_limits);
	return TAKE(blob);
}

static struct reader *open_file(void *context, struct byte_range range, double deadline, struct error *err)
{
	(void)deadline, (void)err;
	return reader_of_file(((const struct checked_blob *)context)->fd, range.offset, range.length);
}

struct checked_blob *checked_blob_of_file(const struct layer_info *layer, int fd, struct memory_cache *memory,
					  struct error *err)
{
	struct checked_blob *blob =
		checked_blob_open(layer, (struct blob_origin){ open_file, NULL, memory, true }, err);

	if (blob) {
		blob->origin.context = blob;
		blob->fd = fd;
	}
	return blob;
}

void checked_blob_close(struct checked_blob *blob)
{
	cache_entry_release(blob->root);
	cache_partition_close(blob->partition);
	buffer_release(&blob->table.learned);
	free(blob);
}

struct reader *checked_blob_learn(struct checked_blob *blob, struct report *progress, struct error *err)
{
	struct reader *input = open_range(blob, (struct byte_range){ 0, blob->table.blob.size }, err);

	return input ? check_table_learn(&blob->table, input, progress) : NULL;
}

bool checked_blob_ensure_table(struct checked_blob *blob, struct report *progress, struct error *err)
{
	if (blob->table.published || blob->table.absent)
		return true;
	AUTO(reader) *whole = checked_blob_learn(blob, progress, err);

	return whole && reader_drain(whole, err);
}

bool checked_blob_close_chain(struct checked_blob *blob, struct error *err)
{
	const struct check_table *table = &blob->table;
	struct digest state;
	struct sha256 hash;

	if (!table->published)
		return get_states(blob, 0, 1, &state, err);
	sha256_begin(&hash);
	struct digest initial = sha256_state(&hash);
	AUTO_FREE struct digest *states = memory_zeroed(MIN(STATE_WINDOW, table->layout.states), DIGEST_SIZE);

	if (!get_states(blob, table->layout.states - 1, 1, &state, err))
		return false;
	sha256_resume(&hash, &state, table->covered);
	for (uint64_t first = 0; first < table->layout.states; first += STATE_WINDOW) {
		size_t count = MIN(STATE_WINDOW, table->layout.states - first);

		if (!cancel_check(err) || !get_states(blob, first, count, states, err))
			return false;
		if (first == 0 && !digest_equal(&states[0], &initial))
			return check_table_damaged(err, "it does not start from SHA-256's initial state");
		sha256_add(&hash, states, count * DIGEST_SIZE);
	}
	const struct cache_entry *root = blob->root;

	sha256_add(&hash, root->data, root->size);
	state = sha256_end(&hash);
	return digest_equal(&state, &table->blob.digest) ||
	       check_table_damaged(err, "it does not lead to the blob's digest");
}
