/* Reads the content of files: blocks, holes and fragments. */
#include <string.h>

#include "read.h"

#define BLOCKS_BETWEEN_MARKS 1024
/* Whole blocks are fetched together, up to this much content. */
#define SPAN_SIZE MiB
#define SPAN_BLOCKS (SPAN_SIZE >> SQUASHFS_BLOCK_BITS_MIN)

static bool check_word(const struct squashfs *self, uint64_t start, uint32_t word, struct error *err)
{
	uint32_t length = SQUASHFS_BLOCK_LENGTH(word);

	if (length > self->block_size)
		return squashfs_damaged(err, "a block is longer than the block size");
	return !length || (start < self->inode_table && length <= self->inode_table - start) ||
	       squashfs_damaged(err, "a block lies outside the data");
}

static bool wrong_size(struct error *err)
{
	return squashfs_damaged(err, "a block does not have the size that its file needs");
}

static struct cache_entry *load_block(struct squashfs *self, uint64_t start, uint32_t word, struct error *err)
{
	size_t length = SQUASHFS_BLOCK_LENGTH(word);
	bool raw = word & SQUASHFS_BLOCK_RAW;
	struct cache_key key = { start, word };
	AUTO(cache_entry) *block = cache_entry_find(self->filesystem.blocks, key);

	if (block)
		return TAKE(block);
	block = cache_entry_new(self->filesystem.blocks, key, raw ? length : self->block_size);
	AUTO_FREE uint8_t *stored = raw ? NULL : memory_resize(NULL, length, 1);

	if (!ranged_read(self->image, raw ? block->data : stored, length, start, err) ||
	    (!raw && !decompress_block(self->codec, stored, length, block->data, self->block_size, &block->size, err)))
		return NULL;
	cache_entries_publish(&block, 1, LRU_BLOCKS);
	return TAKE(block);
}

static bool find_fragment(struct squashfs *self, uint32_t number, uint64_t *start, uint32_t *word, struct error *err)
{
	struct squashfs_fragment row;
	le64 table;

	if (number >= self->fragment_count)
		return squashfs_damaged(err, "a file names a fragment that does not exist");
	if (!ranged_read(self->image, table, sizeof(table),
			 self->fragment_table + number / SQUASHFS_FRAGMENTS_PER_BLOCK * sizeof(table), err))
		return false;
	size_t offset = number % SQUASHFS_FRAGMENTS_PER_BLOCK * sizeof(row);
	SCOPED(table_cursor) cursor = table_cursor_at(self, LE_GET(table), offset);

	if (!table_cursor_read(&cursor, &row, sizeof(row), err))
		return false;
	*start = LE_GET(row.start);
	*word = LE_GET(row.word);
	return SQUASHFS_BLOCK_LENGTH(*word) ? check_word(self, *start, *word, err) : wrong_size(err);
}

/* The part of a file that is not in a fragment. */
static uint64_t size_in_blocks(const struct squashfs *self, const struct inode *inode)
{
	return inode->size - (inode->fragment == SQUASHFS_NO_FRAGMENT ? 0 : inode->size % self->block_size);
}

bool squashfs_locate_file(struct squashfs *self, const struct inode *inode, uint64_t *offset, struct error *err)
{
	uint32_t word;

	*offset = inode->start;
	return size_in_blocks(self, inode) || find_fragment(self, inode->fragment, offset, &word, err);
}

static bool read_tail(struct squashfs *self, const struct inode *inode, uint8_t *data, size_t size, size_t offset,
		      struct error *err)
{
	uint64_t start = 0;
	uint32_t word = 0;

	if (!find_fragment(self, inode->fragment, &start, &word, err))
		return false;
	AUTO(cache_entry) *block = load_block(self, start, word, err);

	if (!block)
		return false;
	if (inode->fragment_offset + inode->size % self->block_size > block->size)
		return wrong_size(err);
	memcpy(data, block->data + inode->fragment_offset + offset, size);
	return true;
}

/* A position in a file's blocks. The inode's cursor is at the word of `block`, which is stored at `start`. */
struct block_walk {
	struct squashfs *squashfs;
	struct inode *inode;
	uint64_t block, start;
};

/* A list with more marks than there are slots has them further apart. */
static uint64_t mark_distance(const struct block_walk *walk)
{
	return (walk->inode->size / walk->squashfs->block_size / BLOCKS_BETWEEN_MARKS / walk->squashfs->mark_count +
		1) *
	       BLOCKS_BETWEEN_MARKS;
}

static struct list_mark *mark_slot(const struct block_walk *walk, uint64_t block)
{
	uint64_t first = hash64(&walk->inode->id, sizeof(walk->inode->id));

	return &walk->squashfs->marks[(first + block / mark_distance(walk)) % walk->squashfs->mark_count];
}

static void set_mark(const struct block_walk *walk)
{
	pthread_mutex_lock(&walk->squashfs->marks_lock);
	*mark_slot(walk, walk->block) =
		(struct list_mark){ walk->inode->id, walk->block, table_cursor_place(&walk->inode->rest), walk->start };
	pthread_mutex_unlock(&walk->squashfs->marks_lock);
}

static void jump_towards(struct block_walk *walk, uint64_t block)
{
	struct squashfs *self = walk->squashfs;
	uint64_t distance = mark_distance(walk);

	if (block < distance)
		return;
	pthread_mutex_lock(&self->marks_lock);
	for (block -= block % distance; block && !walk->block; block -= distance) {
		const struct list_mark *mark = mark_slot(walk, block);

		if (mark->id != walk->inode->id || mark->block != block)
			continue;
		table_cursor_release(&walk->inode->rest);
		walk->inode->rest = table_cursor_at(self, self->inode_table, mark->place);
		walk->block = block;
		walk->start = mark->start;
	}
	pthread_mutex_unlock(&self->marks_lock);
}

/* Passes `count` blocks and gives their words. */
static bool advance(struct block_walk *walk, le32 *words, size_t count, struct error *err)
{
	if (!table_cursor_read(&walk->inode->rest, words, count * sizeof(*words), err))
		return false;
	for (size_t i = 0; i < count; i++) {
		uint32_t word = LE_GET(words[i]);

		if (!check_word(walk->squashfs, walk->start, word, err))
			return false;
		walk->start += SQUASHFS_BLOCK_LENGTH(word);
	}
	walk->block += count;
	return true;
}

static bool seek_block(struct block_walk *walk, uint64_t block, struct error *err)
{
	le32 words[BLOCKS_BETWEEN_MARKS];

	jump_towards(walk, block);
	while (walk->block < block) {
		if (!advance(walk, words, MIN(block - walk->block, COUNT_OF(words)), err))
			return false;
		if (walk->block % mark_distance(walk) == 0)
			set_mark(walk);
	}
	return true;
}

bool squashfs_locate(struct filesystem *filesystem, uint64_t id, uint64_t *offset, uint64_t *length, struct error *err)
{
	struct squashfs *self = (struct squashfs *)filesystem;
	SCOPED(inode) inode = { 0 };

	*offset = *length = 0;
	if (!squashfs_read_inode(self, id, &inode, err))
		return false;
	struct block_walk walk = { self, &inode, 0, inode.start };

	if (inode.type != SQUASHFS_FILE)
		return true;
	if (!seek_block(&walk, (size_in_blocks(self, &inode) + self->block_size - 1) / self->block_size, err))
		return false;
	*offset = inode.start;
	*length = walk.start - inode.start;
	return true;
}

/* Through the cache, since the rest of the block is likely to be wanted next. */
static bool read_part(struct block_walk *walk, uint8_t *data, size_t size, size_t offset, struct error *err)
{
	struct squashfs *self = walk->squashfs;
	uint64_t start = walk->start, whole = MIN(self->block_size, walk->inode->size - walk->block * self->block_size);
	le32 word;

	if (!advance(walk, &word, 1, err))
		return false;
	if (walk->start == start) {
		memset(data, 0, size);
		return true;
	}
	AUTO(cache_entry) *block = load_block(self, start, LE_GET(word), err);

	if (!block)
		return false;
	if (block->size != whole)
		return wrong_size(err);
	memcpy(data, block->data + offset, size);
	return true;
}

static bool expand_block(const struct squashfs *self, const uint8_t *stored, uint32_t word, uint8_t *data, size_t size,
			 struct error *err)
{
	size_t length = SQUASHFS_BLOCK_LENGTH(word), made = length;

	if (!length) {
		memset(data, 0, size);
		return true;
	}
	if (word & SQUASHFS_BLOCK_RAW)
		memcpy(data, stored, MIN(length, size));
	else if (!decompress_block(self->codec, stored, length, data, size, &made, err))
		return false;
	return made == size || wrong_size(err);
}

/* Whole blocks, of which the file's last may be short. They pass the cache by. */
static bool read_span(struct block_walk *walk, uint8_t *data, size_t size, struct error *err)
{
	struct squashfs *self = walk->squashfs;
	size_t count = (size + self->block_size - 1) / self->block_size;
	uint64_t start = walk->start;
	le32 words[SPAN_BLOCKS];
	bool raw = true;

	if (!advance(walk, words, count, err))
		return false;
	size_t length = walk->start - start;

	for (size_t i = 0; i < count; i++)
		raw &= LE_GET(words[i]) == (MIN(self->block_size, size - i * self->block_size) | SQUASHFS_BLOCK_RAW);
	if (raw)
		return ranged_read(self->image, data, size, start, err);
	AUTO_FREE uint8_t *stored = memory_resize(NULL, length + 1, 1);

	if (length && !ranged_read(self->image, stored, length, start, err))
		return false;
	for (size_t i = 0, used = 0; i < count; used += SQUASHFS_BLOCK_LENGTH(LE_GET(words[i])), i++) {
		size_t done = i * self->block_size;

		if (!expand_block(self, stored + used, LE_GET(words[i]), data + done,
				  MIN(self->block_size, size - done), err))
			return false;
	}
	return true;
}

bool squashfs_read_file(struct squashfs *self, struct inode *inode, uint8_t *data, size_t size, uint64_t offset,
			struct error *err)
{
	struct block_walk walk = { self, inode, 0, inode->start };
	uint64_t tail = size_in_blocks(self, inode), end = offset + size, stop = MIN(end, tail);

	if (offset < stop && !seek_block(&walk, offset / self->block_size, err))
		return false;
	while (offset < stop) {
		size_t within = offset % self->block_size, step = MIN(stop - offset, SPAN_SIZE);

		if (offset + step < tail)
			step -= step % self->block_size;
		bool whole = step && !within;

		if (!whole)
			step = MIN(stop - offset, self->block_size - within);
		if (whole ? !read_span(&walk, data, step, err) : !read_part(&walk, data, step, within, err))
			return false;
		data += step;
		offset += step;
	}
	return offset == end || read_tail(self, inode, data, end - offset, offset - tail, err);
}
