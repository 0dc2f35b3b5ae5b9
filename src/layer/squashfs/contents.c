#include "contents.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"

/* Enough for 16 GiB of content. Later lists wait in the image, ahead of their files, and stay there unused. */
#define WORDS_IN_MEMORY (2 * MiB)
/* Checksums are easily made to collide, which must not make the work quadratic. */
#define MOST_COMPARISONS 8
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

static size_t first_slot(const struct contents *contents, const struct stored_file *file)
{
	le64 key;

	LE_SET(key, file->size << 32 | file->checksum);
	return hash64(key, sizeof(key)) & (contents->original_slots - 1);
}

static size_t next_slot(const struct contents *contents, size_t slot)
{
	return (slot + 1) & (contents->original_slots - 1);
}

static void grow_originals(struct contents *contents)
{
	AUTO_FREE uint32_t *old = contents->originals;
	size_t old_slots = contents->original_slots;

	contents->original_slots = MAX(2 * old_slots, 1024);
	contents->originals = memory_zeroed(contents->original_slots, sizeof(*old));
	for (size_t i = 0; i < old_slots; i++) {
		if (!old[i])
			continue;
		size_t slot = first_slot(contents, &contents->files.items[old[i] - 1]);

		while (contents->originals[slot])
			slot = next_slot(contents, slot);
		contents->originals[slot] = old[i];
	}
}

bool contents_share(struct contents *contents, uint32_t number, content_comparer *compare, void *context, bool *shared,
		    struct error *err)
{
	struct stored_file *file = &contents->files.items[number];
	unsigned comparisons = 0;
	size_t slot;

	*shared = false;
	if (2 * contents->original_count >= contents->original_slots)
		grow_originals(contents);
	for (slot = first_slot(contents, file); contents->originals[slot]; slot = next_slot(contents, slot)) {
		const struct stored_file *earlier = &contents->files.items[contents->originals[slot] - 1];

		if (earlier->size != file->size || earlier->checksum != file->checksum)
			continue;
		if (!compare(context, earlier, file, shared, err))
			return false;
		if (*shared)
			*file = *earlier;
		if (*shared || ++comparisons == MOST_COMPARISONS)
			return true;
	}
	contents->originals[slot] = number + 1;
	contents->original_count++;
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
	free(contents->originals);
	buffer_release(&contents->words);
}
