#include "index_read.h"

/* The kernel's limits. */
#define CLUSTER_SIZE_MAX MiB
#define EXTENT_SIZE_MAX (12 * MiB)
#define STEPS_MAX (EXTENT_SIZE_MAX / 512)

#define TYPE_BITS 2U
#define TYPE_MASK 3U
#define NIBBLE 0xFU

struct mark {
	enum erofs_mark_type type;
	uint64_t start, block; /* of a head: in the file, and in the image */
	bool partial;
	unsigned back, blocks; /* of any other; the blocks are 0 unless it counts them */
	uint64_t after;        /* where its pack ends */
};

struct pack {
	const uint8_t *bytes;
	unsigned count, size, value_bits;
};

static bool invalid(struct error *err)
{
	return erofs_damaged(err, "the index of a compressed file is not valid");
}

/* Marks and packs are aligned to their size, so none crosses the end of a window. */
static const uint8_t *view(struct index_reader *index, uint64_t offset, size_t size, struct error *err)
{
	struct ranged *image = index->erofs->image;

	if (offset + size > image->size) {
		invalid(err);
		return NULL;
	}
	if (offset < index->window_start || offset + size > index->window_start + index->window_size) {
		index->window_start = offset - offset % sizeof(index->window);
		index->window_size = MIN(sizeof(index->window), image->size - index->window_start);
		if (!ranged_read(image, index->window, index->window_size, index->window_start, err))
			return NULL;
	}
	return index->window + (offset - index->window_start);
}

static void set_distance(struct mark *mark, unsigned value)
{
	mark->back = value & EROFS_MARK_BLOCK_COUNT ? 1 : value;
	mark->blocks = value & EROFS_MARK_BLOCK_COUNT ? value & ~EROFS_MARK_BLOCK_COUNT : 0;
}

static bool read_full_mark(struct index_reader *index, uint64_t number, struct mark *mark, struct error *err)
{
	/* The first mark's place is unused. */
	uint64_t offset = index->start + (number + 1) * sizeof(struct erofs_full_mark);
	const struct erofs_full_mark *disk = (const struct erofs_full_mark *)view(index, offset, sizeof(*disk), err);

	if (!disk)
		return false;
	*mark = (struct mark){
		.type = LE_GET(disk->type) & TYPE_MASK,
		.start = LE_GET(disk->start),
		.block = LE_GET(disk->block),
		.partial = LE_GET(disk->type) & EROFS_MARK_PARTIAL,
		.after = offset + sizeof(*disk),
	};
	if (mark->type == EROFS_MARK_INSIDE)
		set_distance(mark, LE_GET(disk->back));
	return true;
}

static struct mark unpack(const struct pack *pack, unsigned place)
{
	size_t bit = (pack->size - sizeof(le32)) * 8 / pack->count * place;
	unsigned field = le_get(pack->bytes + bit / 8, sizeof(le32)) >> bit % 8;
	struct mark mark = { field >> pack->value_bits & TYPE_MASK, field & ((1U << pack->value_bits) - 1) };

	if (mark.type == EROFS_MARK_INSIDE) {
		set_distance(&mark, mark.start);
		/* The last of a pack holds the distance ahead instead. */
		if (place + 1 == pack->count)
			mark.back = 1;
	}
	return mark;
}

/* A pack's clusters follow each other. Without big clusters, its base is the block before the first. */
static uint64_t block_of_head(const struct pack *pack, unsigned place, bool big)
{
	uint64_t block = le_get(pack->bytes + pack->size - sizeof(le32), sizeof(le32)) + !big;
	bool after_head = false;

	for (unsigned i = 0; i < place; i++) {
		struct mark mark = unpack(pack, i);

		if (big && mark.blocks)
			block += mark.blocks - after_head;
		after_head = mark.type != EROFS_MARK_INSIDE;
		block += after_head;
	}
	return block;
}

static bool read_compact_mark(struct index_reader *index, uint64_t number, struct mark *mark, struct error *err)
{
	const uint64_t small_bytes = EROFS_SMALL_PACK_SIZE / EROFS_SMALL_PACK_MARKS;
	const uint64_t dense_bytes = EROFS_DENSE_PACK_SIZE / EROFS_DENSE_PACK_MARKS;
	uint64_t leading = (ROUND_UP(index->start, EROFS_DENSE_PACK_SIZE) - index->start) / small_bytes;
	uint64_t later = index->options & EROFS_INDEX_DENSE ? index->mark_count - MIN(leading, index->mark_count) : 0;
	uint64_t dense = later - later % EROFS_DENSE_PACK_MARKS,
		 dense_before = MIN(dense, number - MIN(number, leading));
	uint64_t offset = index->start + (number - dense_before) * small_bytes + dense_before * dense_bytes;
	bool is_dense = number >= leading && dense_before < dense;
	struct pack pack = {
		.count = is_dense ? EROFS_DENSE_PACK_MARKS : EROFS_SMALL_PACK_MARKS,
		.size = is_dense ? EROFS_DENSE_PACK_SIZE : EROFS_SMALL_PACK_SIZE,
		.value_bits = MAX(index->mark_bits, EROFS_MARK_VALUE_BITS),
	};
	unsigned place = offset % pack.size * pack.count / pack.size;

	if (pack.value_bits + TYPE_BITS > (pack.size - sizeof(le32)) * 8 / pack.count)
		return invalid(err);
	offset -= offset % pack.size;
	pack.bytes = view(index, offset, pack.size, err);
	if (!pack.bytes)
		return false;
	*mark = unpack(&pack, place);
	mark->after = offset + pack.size;
	if (mark->type != EROFS_MARK_INSIDE)
		mark->block = block_of_head(&pack, place, index->options & EROFS_INDEX_BIG_HEADS);
	return true;
}

static bool read_mark(struct index_reader *index, uint64_t number, struct mark *mark, struct error *err)
{
	if (!(index->inode->layout == EROFS_LAYOUT_FULL_INDEX ? read_full_mark : read_compact_mark)(index, number, mark,
												    err))
		return false;
	if (mark->type == EROFS_MARK_INSIDE ? !mark->back : mark->start >> index->mark_bits != 0)
		return invalid(err);
	mark->start += number << index->mark_bits;
	return true;
}

static bool find_head(struct index_reader *index, uint64_t offset, struct mark *head, struct error *err)
{
	uint64_t number = offset >> index->mark_bits;

	for (unsigned steps = 0; steps <= STEPS_MAX; steps++) {
		if (!read_mark(index, number, head, err))
			return false;
		if (head->type != EROFS_MARK_INSIDE && head->start <= offset)
			return true;
		if (MAX(head->back, 1) > number)
			break;
		number -= MAX(head->back, 1);
	}
	return invalid(err);
}

/* Walks on to the next head, and so learns the extent's end and the size of its cluster. */
static bool measure(struct index_reader *index, const struct mark *head, struct extent *extent, struct error *err)
{
	uint64_t first = (head->start >> index->mark_bits) + 1, blocks = 1;
	bool big = index->options & (head->type == EROFS_MARK_HEAD ? EROFS_INDEX_BIG_HEADS : EROFS_INDEX_BIG_OTHERS);
	struct mark mark = { 0 };

	extent->end = index->inode->size;
	for (uint64_t number = first; number < MIN(index->mark_count, first + STEPS_MAX + 1); number++) {
		if (!read_mark(index, number, &mark, err))
			return false;
		if (mark.type != EROFS_MARK_INSIDE) {
			extent->end = MIN(extent->end, mark.start);
			break;
		}
		if (number == first && big && mark.blocks)
			blocks = mark.blocks;
	}
	extent->stored = blocks << index->erofs->block_bits;
	return (extent->end - extent->start <= EXTENT_SIZE_MAX && extent->stored <= CLUSTER_SIZE_MAX) || invalid(err);
}

bool index_find(struct index_reader *index, uint64_t offset, struct extent *extent, struct error *err)
{
	const struct erofs *erofs = index->erofs;
	struct mark head = { 0 }, last = { 0 };

	*extent = index->fragment;
	if (offset >= extent->start && offset < extent->end)
		return true;
	if (!find_head(index, offset, &head, err))
		return false;
	*extent = (struct extent){
		.kind = head.type == EROFS_MARK_PLAIN ? EXTENT_PLAIN : EXTENT_COMPRESSED,
		.start = head.start,
		.position = head.block << erofs->block_bits,
		.codec =
			head.type == EROFS_MARK_SECOND_HEAD ? index->header.codecs >> 4 : index->header.codecs & NIBBLE,
		.partial = head.partial || !(erofs->features & EROFS_FEATURE_ZERO_PADDING),
	};
	if (!measure(index, &head, extent, err))
		return false;
	if (index->options & EROFS_INDEX_INLINE_TAIL && extent->end == index->inode->size) {
		if (!read_mark(index, index->mark_count - 1, &last, err))
			return false;
		extent->position = last.after;
		extent->stored = LE_GET(index->header.inline_size);
	} else if (index->options & EROFS_INDEX_INTERLACED) {
		extent->rotation = extent->stored - erofs->block_size + extent->start % erofs->block_size;
	}
	if (extent->end <= offset || !extent->stored ||
	    (extent->kind == EXTENT_PLAIN && extent->end - extent->start > extent->stored))
		return invalid(err);
	return true;
}

static bool find_fragment(struct index_reader *index, struct error *err)
{
	struct mark head = { 0 };

	if (!find_head(index, index->inode->size - 1, &head, err))
		return false;
	index->fragment = (struct extent){ EXTENT_FRAGMENT, head.start, index->inode->size,
					   LE_GET(index->header.fragment_offset) };
	if (index->inode->layout == EROFS_LAYOUT_FULL_INDEX)
		index->fragment.position |= head.block << 32;
	return true;
}

bool index_open(struct index_reader *index, const struct erofs *erofs, const struct inode *inode, struct error *err)
{
	uint64_t offset = ROUND_UP(inode->tail, sizeof(index->header)), whole;

	*index = (struct index_reader){ erofs, inode, .start = offset + sizeof(index->header) };
	if (!ranged_read(erofs->image, &index->header, sizeof(index->header), offset, err))
		return false;
	whole = le_get((const uint8_t *)&index->header, sizeof(index->header));
	if (whole & EROFS_WHOLE_FRAGMENT) {
		index->fragment = (struct extent){ EXTENT_FRAGMENT, 0, inode->size, whole & ~EROFS_WHOLE_FRAGMENT };
		return true;
	}
	index->options = LE_GET(index->header.options);
	index->mark_bits = erofs->block_bits + (index->header.extra_mark_bits & NIBBLE);
	index->mark_count = ((inode->size - 1) >> index->mark_bits) + 1;
	if (inode->layout == EROFS_LAYOUT_FULL_INDEX && index->options & EROFS_INDEX_DENSE)
		return error_set(err, "this version cannot read EROFS files that are indexed by a list of extents");
	return !(index->options & EROFS_INDEX_FRAGMENT_TAIL) || find_fragment(index, err);
}
