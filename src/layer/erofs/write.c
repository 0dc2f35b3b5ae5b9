#include "write.h"

#include <string.h>

#include "databake/layer/layer.h"
#include "metadata.h"

#define BLOCK_BITS 9
static_assert(1 << BLOCK_BITS == LAYER_BLOCK, "block size");

/*
 * Returns the size of the inode area. A long inode starts on an even slot, so that none crosses a block. A directory of
 * 4 GiB would need more names than a layer can hold in memory, so its size can wait.
 */
static size_t number_inodes(const struct layer_tree *tree, uint64_t *nids)
{
	uint64_t nid = EROFS_FIRST_NID;

	for (uint32_t i = 0; i < tree->nodes.count; i++) {
		struct erofs_inode inode = erofs_inode_of(tree->nodes.items, i);
		size_t slots = erofs_inode_size(&inode) / EROFS_SLOT;

		nids[i] = ROUND_UP(nid, slots);
		nid = nids[i] + slots;
	}
	return ROUND_UP(nid * EROFS_SLOT, LAYER_BLOCK);
}

/* Returns the directory's size, which ends with its last name. */
static uint64_t add_directory(struct buffer *out, struct erofs_listing listing, const uint64_t *nids)
{
	size_t start = out->size, used = 0;

	while (!erofs_listing_done(&listing))
		used = erofs_listing_encode(&listing, LAYER_BLOCK, nids, buffer_extend(out, LAYER_BLOCK));
	return out->size - LAYER_BLOCK + used - start;
}

void erofs_write_metadata(const struct layer_tree *tree, const uint32_t *blocks, uint64_t offset, struct buffer *out,
			  uint64_t *nids, struct erofs_superblock *superblock)
{
	const struct layer_tree_node *nodes = tree->nodes.items;
	size_t count = tree->nodes.count;

	buffer_extend(out, number_inodes(tree, nids));
	for (uint32_t i = 0; i < count; i++) {
		struct erofs_inode inode = erofs_inode_of(nodes, i);

		inode.block = nodes[i].type == ENTRY_FILE ? blocks[i] : (uint32_t)((offset + out->size) / LAYER_BLOCK);
		if (nodes[i].type == ENTRY_DIR)
			inode.size = add_directory(out, erofs_listing_start(nodes, i), nids);
		else if (nodes[i].type == ENTRY_SYMLINK)
			memcpy(buffer_extend(out, ROUND_UP(inode.size, LAYER_BLOCK)), nodes[i].entry->target,
			       inode.size);
		erofs_inode_encode(&inode, out->data + nids[i] * EROFS_SLOT);
	}
	erofs_superblock_encode(superblock, BLOCK_BITS, EROFS_FIRST_NID, count, offset, offset + out->size);
}

void erofs_write_time(struct buffer *metadata, uint64_t nid, uint32_t mtime)
{
	LE_SET(((struct erofs_long_inode *)(metadata->data + nid * EROFS_SLOT))->mtime, mtime);
}
