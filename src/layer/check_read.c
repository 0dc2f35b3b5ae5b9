#include "check_read.h"

#include <inttypes.h>

#include "databake/base/cancel.h"

#define CHUNK_LIMIT (4 * MiB)
#define ROOT_LIMIT (32 * MiB) /* twice what the largest layer needs */
#define LEARNED_STATES 65536

bool check_table_damaged(struct error *err, const char *cause)
{
	return error_of_kind(err, ERROR_DAMAGED, "the check table is damaged: %s", cause);
}

bool check_table_begin(struct check_table *table, const struct layer_info *layer, struct error *err)
{
	const struct check_info *info = &layer->check;

	*table = (struct check_table){ .blob = layer->blob, .absent = layer->is_file, .published = info->chunk != 0 };
	if (table->published) {
		if (info->chunk % SHA256_BLOCK_SIZE || info->chunk > CHUNK_LIMIT || info->offset % SHA256_BLOCK_SIZE)
			return check_table_damaged(err, "its chunk size or offset is not valid");
		table->covered = info->offset;
		table->chunk = info->chunk;
		table->root_digest = info->root;
		table->layout = check_layout(info->offset, info->chunk);
		if (info->offset > layer->blob.size || table->layout.size != layer->blob.size - info->offset ||
		    table->layout.pages > ROOT_LIMIT / DIGEST_SIZE)
			return check_table_damaged(err, "its size is not valid");
	} else {
		table->covered = layer->blob.size;
		table->chunk = CHECK_CHUNK;
		while (table->chunk < CHUNK_LIMIT && table->covered / table->chunk > LEARNED_STATES)
			table->chunk *= 2;
	}
	return true;
}

size_t check_table_page_size(const struct check_table *table, uint64_t number)
{
	return MIN(CHECK_PAGE, table->layout.root_offset - number * CHECK_PAGE);
}

bool check_table_verify_root(const struct check_table *table, const void *root, struct error *err)
{
	struct digest digest = digest_of(root, table->layout.root_size);

	return digest_equal(&digest, &table->root_digest) ||
	       check_table_damaged(err, "its root does not match the manifest");
}

bool check_table_verify_page(const struct check_table *table, const void *root, uint64_t number, const void *data,
			     struct error *err)
{
	struct digest digest = digest_of(data, check_table_page_size(table, number));

	return digest_equal(&digest, (const struct digest *)root + number) ||
	       check_table_damaged(err, "a page does not match its root");
}

static bool reaches(const struct check_table *table, struct byte_range range, struct sha256 *hash,
		    const struct digest *after, struct error *err)
{
	/* A blob can end inside a SHA-256 block, so a learned table ends with the digest instead of a state. */
	struct digest found = range.offset + range.length == table->blob.size ? sha256_end(hash) : sha256_state(hash);

	return digest_equal(&found, after) ||
	       error_of_kind(err, ERROR_DAMAGED,
			     "bytes %" PRIu64 " to %" PRIu64 " are damaged: they do not match their checksum",
			     range.offset, range.offset + range.length - 1);
}

bool check_table_verify(const struct check_table *table, struct byte_range range, const void *data,
			const struct digest *before, const struct digest *after, struct digest *steps,
			struct error *err)
{
	struct sha256 hash;

	if (table->absent)
		return true;
	sha256_resume(&hash, before, range.offset);
	for (size_t done = 0, step = steps ? CHECK_STEP : range.length; done < range.length; done += step) {
		if (steps)
			*steps++ = sha256_state(&hash);
		sha256_add(&hash, (const char *)data + done, MIN(step, range.length - done));
	}
	if (steps)
		*steps = *after;
	return reaches(table, range, &hash, after, err);
}

size_t check_table_verify_chunks(const struct check_table *table, uint64_t index, const void *const *data, size_t count,
				 const struct digest *states, struct error *err)
{
	struct byte_range ranges[2] = { 0 };
	struct sha256 hashes[2];
	size_t sound = 0;

	if (table->absent)
		return count;
	for (size_t i = 0; i < count; i++) {
		ranges[i].offset = (index + i) * table->chunk;
		ranges[i].length = MIN(table->chunk, table->covered - ranges[i].offset);
		sha256_resume(&hashes[i], &states[i], ranges[i].offset);
	}
	/* Only the last chunk of a blob is short. */
	size_t paired = ranges[1].length;

	if (paired)
		sha256_add_pair(&hashes[0], data[0], &hashes[1], data[1], paired);
	sha256_add(&hashes[0], (const char *)data[0] + paired, ranges[0].length - paired);
	while (sound < count && reaches(table, ranges[sound], &hashes[sound], &states[sound + 1], err))
		sound++;
	return sound;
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

struct reader *check_table_learn(struct check_table *table, struct reader *input, struct report *progress)
{
	struct learner *self = NEW(struct learner);

	*self = (struct learner){
		.reader = { learner_read, learner_close }, .table = table, .input = input, .progress = progress
	};
	sha256_begin(&self->hash);
	return &self->reader;
}
