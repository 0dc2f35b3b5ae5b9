#include "contents.h"

#include <assert.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"

/* Enough for 16 GiB of content. Later lists wait in the image, ahead of their files, and stay there unused. */
#define WORDS_IN_MEMORY (2 * MiB)
/* Checksums are easily made to collide, which must not make the work quadratic. */
#define COMPARISONS_MAX 8
#define COMPARE_STEP (32 * KiB)

bool contents_flush(struct contents *contents, struct error *err)
{
	size_t size = contents->unwritten_size;

	contents->unwritten_size = 0;
	return !size || file_write_at(contents->fd, contents->unwritten, size, contents->end - size, err);
}

bool contents_append(struct contents *contents, const uint8_t *data, size_t size, struct error *err)
{
	if (!contents->unwritten_size || contents->unwritten + contents->unwritten_size != data) {
		if (!contents_flush(contents, err))
			return false;
		contents->unwritten = data;
	}
	contents->unwritten_size += size;
	contents->end += size;
	return true;
}

static struct hash_key size_and_checksum(const void *contents, const void *number)
{
	const struct stored_file *file = &((const struct contents *)contents)->files.items[*(const uint32_t *)number];

	static_assert(offsetof(struct stored_file, checksum) == sizeof(file->size), "they make one key");
	return (struct hash_key){ file, sizeof(file->size) + sizeof(file->checksum) };
}

bool contents_share(struct contents *contents, uint32_t number, content_comparer *compare, void *context, bool *shared,
		    struct error *err)
{
	struct hash_table *originals = &contents->originals;
	struct stored_file *file = &contents->files.items[number];
	unsigned comparisons = 0;

	*shared = false;
	if (!originals->count)
		*originals = HASH_TABLE(uint32_t, size_and_checksum, contents);
	for (const uint32_t *found = hash_table_find(originals, size_and_checksum(contents, &number)); found;
	     found = hash_table_find_next(originals, found)) {
		const struct stored_file *earlier = &contents->files.items[*found];

		if (!compare(context, earlier, file, shared, err))
			return false;
		if (*shared)
			*file = *earlier;
		if (*shared || ++comparisons == COMPARISONS_MAX)
			return true;
	}
	hash_table_add(originals, &number);
	return true;
}

static uint64_t list_size(const struct stored_file *file)
{
	return stored_block_count(file) * sizeof(le32);
}

bool contents_read_list(const struct contents *contents, const struct stored_file *file, void *data, size_t size,
			uint64_t offset, struct error *err)
{
	if (file->list_in_image)
		return file_read_at(contents->fd, data, size, file->list + offset, err);
	memcpy(data, contents->words.data + file->list + offset, size);
	return true;
}

bool contents_begin_blocks(struct contents *contents, struct stored_file *file, struct error *err)
{
	file->list_in_image = contents->words.size + list_size(file) > WORDS_IN_MEMORY;
	if (file->list_in_image) {
		if (!contents_flush(contents, err))
			return false;
		file->list = contents->end;
		contents->end += list_size(file);
	} else {
		file->list = contents->words.size;
	}
	file->start = contents->end;
	return true;
}

bool contents_note_block(struct contents *contents, struct stored_file *file, uint64_t block, uint32_t word,
			 struct error *err)
{
	size_t waiting = (block % (sizeof(contents->window) / sizeof(le32)) + 1) * sizeof(le32);
	uint64_t noted = (block + 1) * sizeof(le32);

	file->holes += !word;
	le_set(contents->window + waiting - sizeof(le32), sizeof(le32), word);
	if (waiting < sizeof(contents->window) && noted < list_size(file))
		return true;
	if (file->list_in_image)
		return file_write_at(contents->fd, contents->window, waiting, file->list + noted - waiting, err);
	buffer_add(&contents->words, contents->window, waiting);
	return true;
}

/* Equal content is stored as equal bytes, so nothing needs decompressing. `file` is the last in the image. */
static bool compare_blocks(void *context, const struct stored_file *earlier, const struct stored_file *file, bool *same,
			   struct error *err)
{
	struct contents *contents = context;
	uint8_t theirs[COMPARE_STEP], ours[COMPARE_STEP];
	uint64_t stored = contents->end - file->start;

	if (!contents_flush(contents, err))
		return false;
	*same = true;
	for (uint64_t at = 0; *same && at < list_size(file); at += COMPARE_STEP) {
		size_t size = MIN(COMPARE_STEP, list_size(file) - at);

		if (!contents_read_list(contents, earlier, theirs, size, at, err) ||
		    !contents_read_list(contents, file, ours, size, at, err))
			return false;
		*same = memcmp(theirs, ours, size) == 0;
	}
	for (uint64_t at = 0; *same && at < stored; at += COMPARE_STEP) {
		size_t size = MIN(COMPARE_STEP, stored - at);

		if (!cancel_check(err) || !file_read_at(contents->fd, theirs, size, earlier->start + at, err) ||
		    !file_read_at(contents->fd, ours, size, file->start + at, err))
			return false;
		*same = memcmp(theirs, ours, size) == 0;
	}
	return true;
}

bool contents_end_blocks(struct contents *contents, uint32_t number, struct error *err)
{
	struct stored_file own = contents->files.items[number];
	bool shared;

	if (!contents_share(contents, number, compare_blocks, contents, &shared, err))
		return false;
	if (shared)
		contents->end = own.list_in_image ? own.list : own.start;
	if (shared && !own.list_in_image)
		buffer_truncate(&contents->words, own.list);
	return true;
}

void contents_release(struct contents *contents)
{
	free(contents->files.items);
	free(contents->fragments.items);
	hash_table_release(&contents->originals);
	buffer_release(&contents->words);
}
