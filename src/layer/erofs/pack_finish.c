#include "pack_finish.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "metadata.h"

#define BLOCK_SLOTS (PACK_BLOCK / EROFS_SLOT)
#define WRITE_STEP (256 * KiB)

/* The inodes are those of the tree's nodes, then the packed inode if there are fragments. */
struct plan {
	struct packed_content *content;
	struct layer_tree tree;
	uint32_t inode_count;
	uint32_t *files; /* by node */
	uint64_t *nids;
	uint64_t inode_blocks;
	/* By their number, the first nids of the free slots that end a block. */
	struct {
		uint64_t *items;
		size_t count, capacity;
	} gaps[BLOCK_SLOTS];
};

/* Bytes for consecutive offsets of the file. */
struct output {
	int fd;
	uint64_t offset; /* of the pending bytes */
	struct buffer pending;
};

static void plan_release(struct plan *plan)
{
	layer_tree_release(&plan->tree);
	free(plan->files);
	free(plan->nids);
	for (size_t i = 0; i < BLOCK_SLOTS; i++)
		free(plan->gaps[i].items);
}

static void output_release(struct output *output)
{
	buffer_release(&output->pending);
}

static uint64_t output_position(const struct output *output)
{
	return output->offset + output->pending.size;
}

static bool output_flush(struct output *output, size_t min_size, struct error *err)
{
	if (output->pending.size < min_size)
		return true;
	if (!cancel_check(err) ||
	    !file_write_at(output->fd, output->pending.data, output->pending.size, output->offset, err))
		return false;
	output->offset += output->pending.size;
	buffer_truncate(&output->pending, 0);
	return true;
}

static uint64_t directory_size(struct erofs_listing listing)
{
	uint64_t size = 0;

	while (!erofs_listing_done(&listing))
		size = ROUND_UP(size, PACK_BLOCK) + erofs_listing_skip(&listing, PACK_BLOCK);
	return size;
}

static const struct placement *placement_of(const struct plan *plan, uint32_t index)
{
	return &plan->content->files.items[plan->files[index]];
}

static bool is_packed_inode(const struct plan *plan, uint32_t index)
{
	return index == plan->tree.nodes.count;
}

/* Complete, but for the block of a directory or a target. */
static struct erofs_inode describe(const struct plan *plan, uint32_t index)
{
	const struct layer_tree_node *nodes = plan->tree.nodes.items;
	const struct index_writer *fragments = &plan->content->fragments;
	struct erofs_inode inode;

	if (is_packed_inode(plan, index))
		return (struct erofs_inode){ S_IFREG | 0400, EROFS_LAYOUT_COMPACT_INDEX, 1,
					     index + 1,      fragments->blocks,          fragments->size,
					     FILE_TIME_FIXED };
	inode = erofs_inode_of(nodes, index);
	if (nodes[index].type == ENTRY_DIR)
		inode.size = directory_size(erofs_listing_start(nodes, index));
	if (nodes[index].type == ENTRY_FILE && inode.size) {
		const struct placement *placement = placement_of(plan, index);

		inode.layout = placement->layout;
		inode.block = inode.layout == EROFS_LAYOUT_COMPACT_INDEX ? placement->blocks : placement->block;
	} else if (inode.size % PACK_BLOCK && erofs_inode_size(&inode) + inode.size % PACK_BLOCK <= PACK_BLOCK) {
		inode.layout = EROFS_LAYOUT_INLINE_TAIL;
	}
	return inode;
}

/* The bytes that follow an inode. */
static uint64_t trailer_size(const struct erofs_inode *inode)
{
	if (inode->layout == EROFS_LAYOUT_COMPACT_INDEX)
		return index_size(inode->size);
	if (inode->layout == EROFS_LAYOUT_FULL_INDEX)
		return sizeof(struct erofs_index_header);
	return inode->layout == EROFS_LAYOUT_INLINE_TAIL ? inode->size % PACK_BLOCK : 0;
}

/* Takes the smallest gap that fits, or new blocks: an inline tail may not cross the end of a block. */
static uint64_t allocate_slots(struct plan *plan, uint64_t slots)
{
	uint64_t gap = slots, nid;

	while (gap < BLOCK_SLOTS && !plan->gaps[gap].count)
		gap++;
	if (gap < BLOCK_SLOTS) {
		nid = plan->gaps[gap].items[--plan->gaps[gap].count];
	} else {
		nid = plan->inode_blocks * BLOCK_SLOTS;
		gap = ROUND_UP(slots, BLOCK_SLOTS);
		plan->inode_blocks += gap / BLOCK_SLOTS;
	}
	if (gap > slots)
		LIST_PUSH(&plan->gaps[gap - slots], nid + slots);
	return nid;
}

/* Returns the size of the directories and targets that are not inline, which follow the inodes. */
static uint64_t number_inodes(struct plan *plan)
{
	uint64_t outside = 0;

	allocate_slots(plan, EROFS_FIRST_NID);
	for (uint32_t i = 0; i < plan->inode_count; i++) {
		struct erofs_inode inode = describe(plan, i);
		uint64_t trailer = trailer_size(&inode);

		plan->nids[i] =
			allocate_slots(plan, ROUND_UP(erofs_inode_size(&inode) + trailer, EROFS_SLOT) / EROFS_SLOT);
		if (!S_ISREG(inode.mode))
			outside += ROUND_UP(inode.size - trailer, PACK_BLOCK);
	}
	return outside;
}

static bool add_directory(const struct plan *plan, uint32_t index, size_t tail, struct output *inodes,
			  struct output *outside, struct error *err)
{
	struct erofs_listing listing = erofs_listing_start(plan->tree.nodes.items, index);

	while (!erofs_listing_done(&listing)) {
		char block[PACK_BLOCK] = { 0 };

		erofs_listing_encode(&listing, PACK_BLOCK, plan->nids, block);
		if (tail && erofs_listing_done(&listing))
			buffer_add(&inodes->pending, block, tail);
		else
			buffer_add(&outside->pending, block, PACK_BLOCK);
		if (!output_flush(outside, WRITE_STEP, err))
			return false;
	}
	return true;
}

static bool add_target(const char *target, size_t tail, struct output *inodes, struct output *outside,
		       struct error *err)
{
	size_t head = strlen(target) - tail;

	memcpy(buffer_extend(&outside->pending, ROUND_UP(head, PACK_BLOCK)), target, head);
	buffer_add(&inodes->pending, target + head, tail);
	return output_flush(outside, WRITE_STEP, err);
}

static bool add_spilled(const struct spill *spill, uint64_t position, uint64_t size, struct output *inodes,
			struct error *err)
{
	for (uint64_t done = 0; done < size; done += WRITE_STEP) {
		size_t step = MIN(WRITE_STEP, size - done);

		if (!spill_read(spill, buffer_extend(&inodes->pending, step), step, position + done, err) ||
		    !output_flush(inodes, WRITE_STEP, err))
			return false;
	}
	return true;
}

static bool add_inode(const struct plan *plan, uint32_t index, struct output *inodes, struct output *outside,
		      struct error *err)
{
	const struct packed_content *content = plan->content;
	struct erofs_inode inode = describe(plan, index);
	uint64_t trailer = trailer_size(&inode);

	if (!S_ISREG(inode.mode) && inode.size > trailer)
		inode.block = (uint32_t)(output_position(outside) / PACK_BLOCK);
	erofs_inode_encode(&inode, buffer_extend(&inodes->pending, erofs_inode_size(&inode)));
	if (S_ISDIR(inode.mode))
		return add_directory(plan, index, trailer, inodes, outside, err);
	if (S_ISLNK(inode.mode))
		return add_target(plan->tree.nodes.items[index].entry->target, trailer, inodes, outside, err);
	if (is_packed_inode(plan, index))
		buffer_add(&inodes->pending, content->fragments.out.data, trailer);
	else if (inode.layout == EROFS_LAYOUT_FULL_INDEX)
		le_set(buffer_extend(&inodes->pending, trailer), trailer,
		       EROFS_WHOLE_FRAGMENT | placement_of(plan, index)->offset);
	else if (trailer)
		return add_spilled(&content->spill, placement_of(plan, index)->offset, trailer, inodes, err);
	return true;
}

/* The inodes in the order of their nids. Within a block that is the order in which they were numbered. */
static uint32_t *sort_inodes(const struct plan *plan)
{
	AUTO_FREE uint32_t *starts = memory_zeroed(plan->inode_blocks + 1, sizeof(*starts));
	uint32_t *order = memory_zeroed(plan->inode_count, sizeof(*order));

	for (uint32_t i = 0; i < plan->inode_count; i++)
		starts[plan->nids[i] / BLOCK_SLOTS + 1]++;
	for (uint64_t block = 1; block < plan->inode_blocks; block++)
		starts[block] += starts[block - 1];
	for (uint32_t i = 0; i < plan->inode_count; i++)
		order[starts[plan->nids[i] / BLOCK_SLOTS]++] = i;
	return order;
}

static bool write_inodes(const struct plan *plan, struct error *err)
{
	uint64_t start = plan->content->end, end = start + plan->inode_blocks * PACK_BLOCK;
	SCOPED(output) inodes = { plan->content->fd, start };
	SCOPED(output) outside = { plan->content->fd, end };
	AUTO_FREE uint32_t *order = sort_inodes(plan);

	for (uint32_t i = 0; i < plan->inode_count; i++) {
		buffer_extend(&inodes.pending, start + plan->nids[order[i]] * EROFS_SLOT - output_position(&inodes));
		if (!add_inode(plan, order[i], &inodes, &outside, err) || !output_flush(&inodes, WRITE_STEP, err))
			return false;
	}
	buffer_extend(&inodes.pending, end - output_position(&inodes));
	return output_flush(&inodes, 1, err) && output_flush(&outside, 1, err);
}

static bool write_first_block(const struct plan *plan, uint64_t end, struct error *err)
{
	const struct packed_content *content = plan->content;
	uint8_t block[PACK_BLOCK] = { 0 };
	struct erofs_superblock *super = (struct erofs_superblock *)(block + EROFS_SUPERBLOCK_OFFSET);
	struct erofs_lz4_settings *lz4 =
		(struct erofs_lz4_settings *)(block + EROFS_SUPERBLOCK_OFFSET + sizeof(*super));
	struct erofs_zstd_settings *zstd = (struct erofs_zstd_settings *)lz4;

	erofs_superblock_encode(super, PACK_BLOCK_BITS, plan->nids[0], plan->tree.nodes.count, content->end, end);
	if (content->setting.kind != COMPRESSION_NONE) {
		LE_SET(super->incompatible_features,
		       EROFS_FEATURE_ZERO_PADDING | EROFS_FEATURE_BIG_CLUSTERS | EROFS_FEATURE_FRAGMENTS);
		LE_SET(super->compression, 1U << erofs_codec_of(content->setting));
		LE_SET(super->packed_nid, content->fragments.size ? plan->nids[plan->inode_count - 1] : 0);
	}
	if (content->setting.kind == COMPRESSION_LZ4) {
		LE_SET(lz4->size, sizeof(*lz4) - sizeof(lz4->size));
		LE_SET(lz4->longest_distance, UINT16_MAX);
		LE_SET(lz4->cluster_blocks, CLUSTER_SIZE / PACK_BLOCK);
	} else if (content->setting.kind == COMPRESSION_ZSTD) {
		LE_SET(zstd->size, sizeof(*zstd) - sizeof(zstd->size));
		zstd->window_bits_over_10 = CLUSTER_WINDOW_BITS - 10;
	}
	return file_write_at(content->fd, block, sizeof(block), 0, err);
}

bool packed_content_finish(struct packed_content *content, const struct packed_times *times,
			   struct entry *const *members, const uint32_t *files, size_t count, struct packed *result,
			   struct error *err)
{
	SCOPED(plan) plan = { content };

	originals_release(&content->fingerprints);
	index_finish(&content->fragments);
	packed_times_layer_tree(times, &plan.tree, members, files, count);
	plan.inode_count = (uint32_t)plan.tree.nodes.count + (content->fragments.size > 0);
	plan.files = memory_zeroed(plan.inode_count, sizeof(*plan.files));
	plan.nids = memory_zeroed(plan.inode_count, sizeof(*plan.nids));
	for (size_t i = 0; i < count; i++)
		if (members[i]->size)
			plan.files[plan.tree.node_of_member[i]] = files[i];
	uint64_t outside = number_inodes(&plan), end = content->end + plan.inode_blocks * PACK_BLOCK + outside;

	if (!packed_content_reserve(content, end, err) || !write_inodes(&plan, err) ||
	    !write_first_block(&plan, end, err))
		return false;
	if (ftruncate(content->fd, (off_t)end) != 0)
		return error_errno(err, "cut the filesystem to its size");
	*result = (struct packed){ end, content->end };
	return true;
}
