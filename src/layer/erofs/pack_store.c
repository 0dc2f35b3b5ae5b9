#include "pack_store.h"

#include <string.h>

#include "databake/io/file.h"

#define SAMPLE_SIZE 32
#define SAMPLES 4
#define COMPARE_STEP (32 * KiB)

enum erofs_codec erofs_codec_of(struct compression setting)
{
	return setting.kind == COMPRESSION_ZSTD ? EROFS_CODEC_ZSTD : EROFS_CODEC_LZ4;
}

void packed_content_start(struct packed_content *content, int fd, struct compression setting)
{
	*content = (struct packed_content){ .fd = fd, .setting = setting, .end = PACK_BLOCK, .spill = { .fd = fd } };
	index_start(&content->fragments, erofs_codec_of(setting));
}

bool packed_content_reserve(struct packed_content *content, uint64_t end, struct error *err)
{
	if (end / PACK_BLOCK > UINT32_MAX)
		return error_set(err, "an EROFS filesystem holds less than 16 TiB: split the dataset, or use SquashFS");
	return spill_make_way(&content->spill, end, err);
}

static uint32_t next_block(const struct packed_content *content)
{
	return (uint32_t)(content->end / PACK_BLOCK);
}

static bool add_blocks(struct packed_content *content, const char *data, size_t size, struct error *err)
{
	uint64_t offset = content->end;

	content->end += size;
	return packed_content_reserve(content, content->end, err) &&
	       file_write_at(content->fd, data, size, offset, err);
}

/* Returns the size of the segment's blocks. */
static size_t index_segment(struct index_writer *index, const struct segment *segment, uint32_t block)
{
	uint32_t before = index->blocks;

	index_add(index, &segment->clusters, block);
	return (size_t)(index->blocks - before) * PACK_BLOCK;
}

/*
 * Two files are equal if their fingerprints and their blocks are. The samples only make it likely that the blocks are.
 */
static void add_to_fingerprint(struct sha256 *fingerprint, const struct segment *segment, size_t stored)
{
	sha256_add_number(fingerprint, segment->size);
	for (size_t i = 0; i < segment->clusters.count; i++) {
		const struct cluster *cluster = &segment->clusters.items[i];

		sha256_add_number(fingerprint,
				  (uint64_t)cluster->length << 32 | (cluster->compressed ? cluster->blocks : 0));
	}
	for (size_t i = 0; i < SAMPLES && stored >= SAMPLE_SIZE; i++)
		sha256_add(fingerprint, segment->data + (stored - SAMPLE_SIZE) / SAMPLES * i, SAMPLE_SIZE);
}

static bool same_blocks(int fd, const struct placement *a, const struct placement *b, bool *same, struct error *err)
{
	uint64_t size = (uint64_t)a->blocks * PACK_BLOCK;
	char first[COMPARE_STEP], second[COMPARE_STEP];

	for (uint64_t done = 0; *same && done < size; done += COMPARE_STEP) {
		size_t step = MIN(COMPARE_STEP, size - done);

		if (!file_read_at(fd, first, step, (uint64_t)a->block * PACK_BLOCK + done, err) ||
		    !file_read_at(fd, second, step, (uint64_t)b->block * PACK_BLOCK + done, err))
			return false;
		*same = memcmp(first, second, step) == 0;
	}
	return true;
}

/*
 * Removes the file that has just ended if an earlier one is the same. Comparing fingerprints first saves hashing all of
 * every file.
 */
static bool drop_duplicate(struct packed_content *content, const struct segment *last, struct error *err)
{
	struct placement *copy = &content->files.items[last->file];
	const struct placement *original = &content->files.items[originals_find_or_add(
		&content->fingerprints, sha256_end(&content->fingerprint), last->file)];
	size_t tail = copy->layout == EROFS_LAYOUT_INLINE_TAIL ? last->size % PACK_BLOCK : 0;
	char original_tail[PACK_BLOCK];
	bool same;

	if (original == copy)
		return true;
	if (!spill_read(&content->spill, original_tail, tail, original->offset, err))
		return false;
	same = memcmp(original_tail, last->data + last->size - tail, tail) == 0;
	if (!same_blocks(content->fd, original, copy, &same, err))
		return false;
	if (same) {
		content->end = (uint64_t)copy->block * PACK_BLOCK;
		spill_truncate(&content->spill, copy->offset);
		*copy = *original;
	}
	return true;
}

/* Plain clusters in a row are the content as it is, so the index can go. */
static bool end_flat(struct packed_content *content, const struct segment *last, struct error *err)
{
	struct placement *placement = &content->files.items[last->file];
	size_t tail = last->size % PACK_BLOCK, head = last->size - tail;
	size_t limit = content->setting.kind == COMPRESSION_NONE ? PACK_BLOCK - sizeof(struct erofs_long_inode)
								 : LAYER_TAIL_LIMIT;

	spill_truncate(&content->spill, placement->offset);
	if (!tail || tail > limit)
		return add_blocks(content, last->data, ROUND_UP(last->size, PACK_BLOCK), err);
	placement->layout = EROFS_LAYOUT_INLINE_TAIL;
	return add_blocks(content, last->data, head, err) && spill_add(&content->spill, last->data + head, tail, err);
}

static bool add_indexed(struct packed_content *content, const struct segment *segment, size_t size, struct error *err)
{
	struct buffer *index = &content->index.out;

	if (segment->last) {
		index_finish(&content->index);
		content->files.items[segment->file].layout = EROFS_LAYOUT_COMPACT_INDEX;
	}
	if (!add_blocks(content, segment->data, size, err) ||
	    !spill_add(&content->spill, index->data, index->size, err))
		return false;
	buffer_truncate(index, 0);
	return true;
}

bool packed_content_add(struct packed_content *content, const struct segment *segment, struct error *err)
{
	if (segment->file == NO_FILE)
		return add_blocks(content, segment->data,
				  index_segment(&content->fragments, segment, next_block(content)), err);
	struct placement *placement = &content->files.items[segment->file];

	if (segment->first) {
		*placement = (struct placement){ spill_size(&content->spill), next_block(content) };
		index_start(&content->index, erofs_codec_of(content->setting));
		sha256_begin(&content->fingerprint);
	}
	size_t size =
		segment->clusters.count ? index_segment(&content->index, segment, next_block(content)) : segment->size;

	add_to_fingerprint(&content->fingerprint, segment, size);
	if (!(segment->last && !content->index.compressed ? end_flat(content, segment, err)
							  : add_indexed(content, segment, size, err)))
		return false;
	placement->blocks = next_block(content) - placement->block;
	return !segment->last || !placement->blocks || drop_duplicate(content, segment, err);
}

void packed_content_release(struct packed_content *content)
{
	originals_release(&content->fingerprints);
	buffer_release(&content->index.out);
	buffer_release(&content->fragments.out);
	spill_release(&content->spill);
	free(content->files.items);
}
