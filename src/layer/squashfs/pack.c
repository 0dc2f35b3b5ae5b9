/* Cuts content into blocks and fragments, which the worker pool compresses in batches. */
#include <libdeflate.h>
#include <string.h>

#include "../packed_times.h"
#include "databake/io/file.h"
#include "tables.h"

#define BATCH_SIZE (128 * KiB)
#define BATCH_PIECES 32
#define BATCHES_IN_FLIGHT (10 * MiB)
/* Files that are compressed already gain little from their neighbours, so their fragments end here. */
#define DENSE_FRAGMENT_SIZE (12 * KiB)
#define A_FRAGMENT UINT32_MAX

struct piece {
	uint32_t file;   /* or A_FRAGMENT */
	uint64_t number; /* of the block in its file, or of the fragment */
	const uint8_t *raw, *stored;
	uint32_t size, word, checksum;
};

struct batch {
	struct batch *next;
	size_t count, size;
	struct piece pieces[BATCH_PIECES];
	uint8_t raw[BATCH_SIZE], compressed[BATCH_SIZE];
};

struct squashfs_packer {
	struct packer packer;
	struct compressor *compressor;
	struct ordered_queue *queue;
	struct contents contents;
	struct packed_times times;
	struct batch *oldest, *open; /* the ends of the list of those not yet written; `open` is being filled */
	struct batch *spare;
	uint64_t received; /* of the latest file */
	uint32_t fragment_count, fragment_size;
	uint32_t reloaded_fragment; /* plus one */
	uint8_t fragment[DATA_BLOCK_SIZE], small_file[OWN_BLOCK_MIN], reloaded[DATA_BLOCK_SIZE];
};

static bool is_zero(const uint8_t *data, size_t size)
{
	return !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

static void compress_batch(void *context, void *item)
{
	struct compressor *compressor = ((struct squashfs_packer *)context)->compressor;
	bool compresses = compressor_setting(compressor).kind != COMPRESSION_NONE;
	struct batch *batch = item;
	uint8_t *out = batch->compressed;

	for (struct piece *piece = batch->pieces; piece < batch->pieces + batch->count; piece++) {
		size_t made = 0;

		if (piece->file != A_FRAGMENT && is_zero(piece->raw, piece->size))
			continue;
		if (compresses && compression_may_help(piece->raw, piece->size))
			made = compressor_run(compressor, piece->raw, piece->size, out, piece->size - 1);
		piece->stored = made ? out : piece->raw;
		piece->word = made ? (uint32_t)made : piece->size | SQUASHFS_BLOCK_RAW;
		out += made;
		if (piece->file != A_FRAGMENT)
			piece->checksum = libdeflate_crc32(0, piece->stored, SQUASHFS_BLOCK_LENGTH(piece->word));
	}
}

static bool store_piece(struct contents *contents, const struct piece *piece, struct error *err)
{
	size_t length = SQUASHFS_BLOCK_LENGTH(piece->word);

	if (piece->file == A_FRAGMENT) {
		LIST_PUSH(&contents->fragments, ((struct stored_fragment){ contents->end, piece->word }));
		return contents_append(contents, piece->stored, length, err);
	}
	struct stored_file *file = &contents->files.items[piece->file];

	file->checksum = file->checksum * 0x9E3779B1U + piece->checksum;
	if ((!piece->number && !contents_begin_blocks(contents, file, err)) ||
	    (length && !contents_append(contents, piece->stored, length, err)) ||
	    !contents_note_block(contents, file, piece->number, piece->word, err))
		return false;
	return piece->number + 1 < stored_block_count(file) || contents_end_blocks(contents, piece->file, err);
}

static bool store_batch(void *context, void *item, struct error *err)
{
	struct squashfs_packer *self = context;
	const struct batch *batch = item;

	for (size_t i = 0; i < batch->count; i++)
		if (!store_piece(&self->contents, &batch->pieces[i], err))
			return false;
	return contents_flush(&self->contents, err);
}

static void recycle_batch(void *context, void *item)
{
	struct squashfs_packer *self = context;
	struct batch *batch = item, **link = &self->oldest;

	while (*link != batch)
		link = &(*link)->next;
	*link = batch->next;
	batch->next = self->spare;
	self->spare = batch;
}

static struct batch *empty_batch(struct squashfs_packer *self)
{
	struct batch *batch = self->spare;

	if (batch)
		self->spare = batch->next;
	else
		batch = memory_resize(NULL, 1, sizeof(*batch));
	batch->next = NULL;
	batch->count = batch->size = 0;
	return batch;
}

static bool submit_batch(struct squashfs_packer *self, struct error *err)
{
	struct batch *full = self->open;

	self->open = full->next = empty_batch(self);
	return ordered_queue_submit(self->queue, full, sizeof(*full), true, err);
}

/* The open batch always has space for a block here. */
static uint8_t *next_piece(struct squashfs_packer *self)
{
	return self->open->raw + self->open->size;
}

static bool end_piece(struct squashfs_packer *self, uint32_t file, uint64_t number, uint32_t size, struct error *err)
{
	struct batch *batch = self->open;

	batch->pieces[batch->count++] =
		(struct piece){ .file = file, .number = number, .raw = next_piece(self), .size = size };
	batch->size += size;
	return (batch->count < BATCH_PIECES && batch->size + DATA_BLOCK_SIZE <= BATCH_SIZE) || submit_batch(self, err);
}

static bool end_fragment(struct squashfs_packer *self, struct error *err)
{
	uint32_t size = self->fragment_size;

	self->fragment_size = 0;
	memcpy(next_piece(self), self->fragment, size);
	return !size || end_piece(self, A_FRAGMENT, self->fragment_count++, size, err);
}

static bool reload_fragment(struct squashfs_packer *self, uint32_t number, struct error *err)
{
	const struct stored_fragment *fragment = &self->contents.fragments.items[number];
	size_t length = SQUASHFS_BLOCK_LENGTH(fragment->word), made;
	bool raw = fragment->word & SQUASHFS_BLOCK_RAW;
	uint8_t stored[DATA_BLOCK_SIZE];

	if (self->reloaded_fragment == number + 1)
		return true;
	self->reloaded_fragment = number + 1;
	return file_read_at(self->contents.fd, raw ? self->reloaded : stored, length, fragment->start, err) &&
	       (raw || decompress_block(compressor_setting(self->compressor).kind, stored, length, self->reloaded,
					sizeof(self->reloaded), &made, err));
}

/* It is in the image, on its way there, or still being filled. */
static const uint8_t *fragment_bytes(struct squashfs_packer *self, uint32_t number, struct error *err)
{
	if (number < self->contents.fragments.count)
		return reload_fragment(self, number, err) ? self->reloaded : NULL;
	for (const struct batch *batch = self->oldest; batch; batch = batch->next)
		for (size_t i = 0; i < batch->count; i++)
			if (batch->pieces[i].file == A_FRAGMENT && batch->pieces[i].number == number)
				return batch->pieces[i].raw;
	return self->fragment;
}

static bool compare_small_file(void *context, const struct stored_file *earlier, const struct stored_file *file,
			       bool *same, struct error *err)
{
	struct squashfs_packer *self = context;
	const uint8_t *fragment = fragment_bytes(self, earlier->fragment, err);

	*same = fragment && memcmp(fragment + earlier->fragment_offset, self->small_file, file->size) == 0;
	return fragment != NULL;
}

/* Whether a sample has about 6.5 bits of entropy a byte, or more. Text has under 5.5. */
static bool is_dense(const uint8_t *data, size_t size)
{
	uint32_t counts[256] = { 0 };
	uint64_t total = 0, pairs = 0;

	for (size_t i = 0; i < size; i += 13, total++)
		pairs += counts[data[i]]++;
	return pairs * 2 * 90 <= total * (total - 1);
}

static bool store_small_file(struct squashfs_packer *self, uint32_t number, struct error *err)
{
	struct stored_file *file = &self->contents.files.items[number];
	uint32_t size = (uint32_t)file->size;
	bool shared;

	file->checksum = libdeflate_crc32(0, self->small_file, size);
	if (!contents_share(&self->contents, number, compare_small_file, self, &shared, err))
		return false;
	if (shared)
		return true;
	if (self->fragment_size + size > DATA_BLOCK_SIZE && !end_fragment(self, err))
		return false;
	file->fragment = self->fragment_count;
	file->fragment_offset = self->fragment_size;
	memcpy(self->fragment + self->fragment_size, self->small_file, size);
	self->fragment_size += size;

	bool passed_mark = file->fragment_offset < DENSE_FRAGMENT_SIZE && self->fragment_size >= DENSE_FRAGMENT_SIZE;

	return !passed_mark || !is_dense(self->fragment, self->fragment_size) || end_fragment(self, err);
}

static uint64_t still_expected(const struct squashfs_packer *self)
{
	size_t count = self->contents.files.count;

	return count ? self->contents.files.items[count - 1].size - self->received : 0;
}

static bool check_file_ended(const struct squashfs_packer *self, struct error *err)
{
	return !still_expected(self) || error_set(err, "a file is shorter than its stated size");
}

static bool start_file(struct packer *packer, uint64_t size, uint32_t mtime, struct error *err)
{
	struct squashfs_packer *self = (struct squashfs_packer *)packer;

	if (!check_file_ended(self, err))
		return false;
	LIST_PUSH(&self->contents.files, ((struct stored_file){ .size = size }));
	packed_times_start(&self->times, size, mtime);
	self->received = 0;
	return true;
}

static bool write_content(struct packer *packer, const void *data, size_t size, struct error *err)
{
	struct squashfs_packer *self = (struct squashfs_packer *)packer;
	uint32_t number = (uint32_t)self->contents.files.count - 1;

	if (size > still_expected(self))
		return error_set(err, "a file is longer than its stated size");
	packed_times_add(&self->times, data, size);
	for (const uint8_t *next = data; size;) {
		bool small = !stored_block_count(&self->contents.files.items[number]);
		uint64_t block = self->received >> DATA_BLOCK_BITS;
		size_t filled = self->received % DATA_BLOCK_SIZE, step = MIN(size, DATA_BLOCK_SIZE - filled);

		memcpy((small ? self->small_file : next_piece(self)) + filled, next, step);
		next += step;
		size -= step;
		filled += step;
		self->received += step;
		if (filled < DATA_BLOCK_SIZE && still_expected(self))
			break;
		if (small ? !store_small_file(self, number, err)
			  : !end_piece(self, number, block, (uint32_t)filled, err))
			return false;
	}
	return true;
}

static bool finish(struct packer *packer, struct entry *const *members, const uint32_t *files, size_t count,
		   struct packed *result, struct error *err)
{
	struct squashfs_packer *self = (struct squashfs_packer *)packer;
	SCOPED(layer_tree) tree = { 0 };

	if (!check_file_ended(self, err) || !end_fragment(self, err) || !submit_batch(self, err))
		return false;
	packed_times_layer_tree(&self->times, &tree, members, files, count);
	return ordered_queue_drain(self->queue, err) &&
	       squashfs_write_tables(&self->contents, self->compressor, &tree, files, count, result, err);
}

static void close_packer(struct packer *packer)
{
	struct squashfs_packer *self = (struct squashfs_packer *)packer;

	ordered_queue_close(self->queue);
	free(self->open);
	while (self->spare)
		free(empty_batch(self));
	packed_times_release(&self->times);
	contents_release(&self->contents);
	free(self);
}

struct packer *squashfs_packer_open(const struct pack_options *options)
{
	static const struct ordered_queue_ops ops = { compress_batch, store_batch, recycle_batch };
	struct squashfs_packer *self = NEW(struct squashfs_packer);

	self->packer = (struct packer){ start_file, write_content, finish, close_packer };
	self->compressor = options->compressor;
	self->queue = ordered_queue_open(options->workers, BATCHES_IN_FLIGHT, &ops, self);
	self->contents.fd = options->fd;
	self->contents.end = squashfs_header_size(compressor_setting(options->compressor).kind);
	self->oldest = self->open = empty_batch(self);
	return &self->packer;
}
