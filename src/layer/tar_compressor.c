#include "databake/layer/tar_compressor.h"

#include <libdeflate.h>
#include <string.h>

#include "databake/base/buffer.h"
#include "databake/base/endian.h"

#define FRAME_SIZE (2 * MiB)
/* Each piece is tested for whether it compresses, and a frame is cut where the answer changes. */
#define PIECE_SIZE (64 * KiB)
#define BUDGET (14 * MiB)

#define ZSTD_MAGIC 0xFD2FB528U
#define ZSTD_ONE_SEGMENT_OF_32_BITS 0xA0
#define ZSTD_BLOCK_LIMIT (128 * KiB)
#define DEFLATE_BLOCK_LIMIT 0xFFFFU
#define ZLIB_HEAD 2
#define ZLIB_TAIL 4

struct frame {
	struct buffer in, out;
};

struct tar_compressor {
	struct compressor *compressor;
	struct ordered_queue *queue;
	struct scratch_file *file;
	struct frame *open;
	struct sha256 hash;
};

static void add_number(struct buffer *out, size_t size, uint64_t value)
{
	le_set(buffer_extend(out, size), size, value);
}

static void store_zstd(struct buffer *out, const char *data, size_t size)
{
	add_number(out, 4, ZSTD_MAGIC);
	add_number(out, 1, ZSTD_ONE_SEGMENT_OF_32_BITS);
	add_number(out, 4, size);
	for (size_t done = 0, block; done < size; done += block) {
		block = MIN(size - done, ZSTD_BLOCK_LIMIT);
		add_number(out, 3, block << 3 | (done + block == size));
		buffer_add(out, data + done, block);
	}
}

static void store_deflate(struct buffer *out, const char *data, size_t size)
{
	for (size_t done = 0, block; done < size; done += block) {
		block = MIN(size - done, DEFLATE_BLOCK_LIMIT);
		add_number(out, 1, done + block == size);
		add_number(out, 2, block);
		add_number(out, 2, ~block);
		buffer_add(out, data + done, block);
	}
}

static void add_run(struct compressor *compressor, struct buffer *out, const char *data, size_t size, bool attempt)
{
	/* Deflate, with no name, time or system. */
	static const uint8_t gzip_head[] = { 0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF };
	AUTO_FREE char *packed = attempt ? memory_resize(NULL, size, 1) : NULL;
	size_t made = attempt ? compressor_run(compressor, data, size, packed, size) : 0;

	if (compressor_setting(compressor).kind == COMPRESSION_ZSTD) {
		if (made)
			buffer_add(out, packed, made);
		else
			store_zstd(out, data, size);
		return;
	}
	buffer_add(out, gzip_head, sizeof(gzip_head));
	if (made)
		buffer_add(out, packed + ZLIB_HEAD, made - ZLIB_HEAD - ZLIB_TAIL);
	else
		store_deflate(out, data, size);
	add_number(out, 4, libdeflate_crc32(0, data, size));
	add_number(out, 4, size);
}

static bool may_shrink(const struct buffer *in, size_t offset)
{
	return compression_may_help(in->data + offset, MIN(in->size - offset, PIECE_SIZE));
}

static void compress_frame(void *context, void *item)
{
	const struct tar_compressor *tar = context;
	struct frame *frame = item;
	bool attempt = may_shrink(&frame->in, 0);

	/* Runs alternate, so the piece that ends one has been judged for the next. */
	for (size_t start = 0, end = 0; start < frame->in.size; start = end, attempt = !attempt) {
		do
			end = MIN(end + PIECE_SIZE, frame->in.size);
		while (end < frame->in.size && may_shrink(&frame->in, end) == attempt);
		add_run(tar->compressor, &frame->out, frame->in.data + start, end - start, attempt);
	}
	buffer_release(&frame->in);
}

static bool write_frame(void *context, void *item, struct error *err)
{
	struct tar_compressor *tar = context;
	const struct frame *frame = item;
	const struct buffer *bytes = frame->in.size ? &frame->in : &frame->out;

	sha256_add(&tar->hash, bytes->data, bytes->size);
	return scratch_file_append(tar->file, bytes->data, bytes->size, err);
}

static void release_frame(void *context, void *item)
{
	struct frame *frame = item;

	(void)context;
	buffer_release(&frame->in);
	buffer_release(&frame->out);
	free(frame);
}

struct tar_compressor *tar_compressor_open(struct compressor *compressor, struct worker_pool *workers,
					   struct scratch_file *out)
{
	static const struct ordered_queue_ops ops = { compress_frame, write_frame, release_frame };
	struct tar_compressor *tar = NEW(struct tar_compressor);

	*tar = (struct tar_compressor){ compressor, ordered_queue_open(workers, BUDGET, &ops, tar), out };
	sha256_begin(&tar->hash);
	return tar;
}

static bool submit(struct tar_compressor *tar, struct error *err)
{
	bool compresses = compressor_setting(tar->compressor).kind != COMPRESSION_NONE;

	return ordered_queue_submit(tar->queue, TAKE(tar->open), 2 * FRAME_SIZE, compresses, err);
}

bool tar_compressor_write(struct tar_compressor *tar, const void *data, size_t size, struct error *err)
{
	for (size_t done = 0, step; done < size; done += step) {
		if (!tar->open) {
			tar->open = NEW(struct frame);
			buffer_reserve(&tar->open->in, FRAME_SIZE);
		}
		step = MIN(size - done, FRAME_SIZE - tar->open->in.size);
		buffer_add(&tar->open->in, (const char *)data + done, step);
		if (tar->open->in.size == FRAME_SIZE && !submit(tar, err))
			return false;
	}
	return true;
}

bool tar_compressor_finish(struct tar_compressor *tar, struct digest *digest, struct error *err)
{
	if ((tar->open && !submit(tar, err)) || !ordered_queue_drain(tar->queue, err))
		return false;
	*digest = sha256_end(&tar->hash);
	return true;
}

void tar_compressor_close(struct tar_compressor *tar)
{
	ordered_queue_close(tar->queue);
	if (tar->open)
		release_frame(tar, tar->open);
	free(tar);
}
