#include "inodes.h"

#include <string.h>

/* The kernel walks first the index and then the names one by one, so both are kept short. */
#define INDEX_STRIDE_MIN 128

static uint32_t inode_number(size_t node)
{
	return (uint32_t)node + 1;
}

static unsigned type_of(const struct layer_tree_node *node)
{
	if (node->type == ENTRY_DIR)
		return SQUASHFS_DIR;
	return node->type == ENTRY_SYMLINK ? SQUASHFS_SYMLINK : SQUASHFS_FILE;
}

static bool add_inode(struct inode_tables *tables, size_t node, bool is_long, const void *body, size_t size,
		      struct error *err)
{
	const struct layer_tree_node *item = &tables->tree->nodes.items[node];
	struct squashfs_inode inode = { 0 };

	LE_SET(inode.type, type_of(item) + (is_long ? SQUASHFS_LONG : 0));
	LE_SET(inode.mode, node_mode(item));
	LE_SET(inode.mtime, item->mtime);
	LE_SET(inode.number, inode_number(node));
	tables->places[node] = metadata_place(&tables->inodes);
	return metadata_add(&tables->inodes, &inode, sizeof(inode), err) &&
	       metadata_add(&tables->inodes, body, size, err);
}

static bool add_file_inode(struct inode_tables *tables, size_t node, const struct stored_file *file, struct error *err)
{
	bool in_fragment = file->size && !stored_block_count(file);
	uint64_t start = in_fragment ? 0 : file->start;
	uint32_t fragment = in_fragment ? file->fragment : SQUASHFS_NO_FRAGMENT;
	struct squashfs_long_file long_form = { 0 };
	struct squashfs_file short_form;

	if (start <= UINT32_MAX && file->size <= UINT32_MAX && !file->holes) {
		LE_SET(short_form.start, start);
		LE_SET(short_form.fragment, fragment);
		LE_SET(short_form.fragment_offset, in_fragment ? file->fragment_offset : 0);
		LE_SET(short_form.size, file->size);
		return add_inode(tables, node, false, &short_form, sizeof(short_form), err);
	}
	LE_SET(long_form.start, start);
	LE_SET(long_form.size, file->size);
	/* It only sets st_blocks. Some archivers skip a file for which that is 0. */
	LE_SET(long_form.hole_bytes, MIN((uint64_t)file->holes * DATA_BLOCK_SIZE, file->size - 1));
	LE_SET(long_form.links, 1);
	LE_SET(long_form.fragment, fragment);
	LE_SET(long_form.xattrs, SQUASHFS_NO_XATTRS);
	return add_inode(tables, node, true, &long_form, sizeof(long_form), err);
}

static bool add_file(struct inode_tables *tables, size_t node, struct error *err)
{
	static const struct stored_file empty;
	const struct entry *entry = tables->tree->nodes.items[node].entry;
	const struct contents *contents = tables->contents;
	uint64_t number = tables->places[node];
	uint8_t words[SQUASHFS_METADATA_SIZE];

	if (entry->size && (number >= contents->files.count || contents->files.items[number].size != entry->size))
		return error_set(err, "%s: no content of its size was packed", entry->path);
	const struct stored_file *file = entry->size ? &contents->files.items[number] : &empty;
	uint64_t size = stored_block_count(file) * sizeof(le32);

	if (!add_file_inode(tables, node, file, err))
		return false;
	for (uint64_t at = 0; at < size; at += sizeof(words)) {
		size_t step = MIN(sizeof(words), size - at);

		if (!contents_read_list(contents, file, words, step, at, err) ||
		    !metadata_add(&tables->inodes, words, step, err))
			return false;
	}
	return true;
}

static bool add_symlink(struct inode_tables *tables, size_t node, struct error *err)
{
	const char *target = tables->tree->nodes.items[node].entry->target;
	struct squashfs_symlink link;

	LE_SET(link.links, 1);
	LE_SET(link.size, strlen(target));
	return add_inode(tables, node, false, &link, sizeof(link), err) &&
	       metadata_add(&tables->inodes, target, strlen(target), err);
}

bool inodes_write_files(struct inode_tables *tables, struct error *err)
{
	for (size_t node = 0; node < tables->tree->nodes.count; node++) {
		uint8_t type = tables->tree->nodes.items[node].type;

		if ((type == ENTRY_FILE && !add_file(tables, node, err)) ||
		    (type == ENTRY_SYMLINK && !add_symlink(tables, node, err)))
			return false;
	}
	return true;
}

/* A directory that is being written. */
struct directory {
	uint32_t next, end; /* its nodes that are left */
	uint64_t place, size;
	size_t dir_count;
	struct buffer index;
	size_t index_count;
	size_t stride, min_stride; /* names from one index entry to the next */
	size_t unindexed;          /* names since the last one */
	uint64_t indexed_block;
};

static void directory_release(struct directory *directory)
{
	buffer_release(&directory->index);
}

static void directory_plan(struct directory *directory, const struct layer_tree_node *nodes)
{
	size_t count = 0;

	for (uint32_t child = directory->next; child < directory->end; child = nodes[child].end) {
		count++;
		directory->dir_count += nodes[child].type == ENTRY_DIR;
	}
	directory->min_stride = count / UINT16_MAX + 1;
	directory->stride = INDEX_STRIDE_MIN;
	while (directory->stride * directory->stride < count || directory->stride < directory->min_stride)
		directory->stride += directory->stride / 4;
}

/* An entry for each block spares a lookup from loading two. */
static bool index_is_due(const struct directory *directory, size_t more_names, bool in_new_block)
{
	return directory->unindexed + more_names >= (in_new_block ? directory->min_stride : directory->stride);
}

static void index_next_run(struct directory *directory, const struct layer_tree_node *first, uint64_t block)
{
	struct squashfs_index *entry = buffer_extend(&directory->index, sizeof(*entry));

	LE_SET(entry->position, directory->size);
	LE_SET(entry->block, block);
	LE_SET(entry->name_length_less_one, node_name_length(first) - 1);
	buffer_add(&directory->index, node_name(first), node_name_length(first));
	directory->index_count++;
	directory->unindexed = 0;
	directory->indexed_block = block;
}

static size_t count_run(const struct inode_tables *tables, const struct directory *directory)
{
	const struct layer_tree_node *nodes = tables->tree->nodes.items;
	size_t count = 0, reach = tables->directories.filled + sizeof(struct squashfs_run);
	uint32_t first = directory->next, child = first;

	do {
		count++;
		reach += sizeof(struct squashfs_dirent) + node_name_length(&nodes[child]);
		child = nodes[child].end;
	} while (child < directory->end && count < SQUASHFS_RUN_LIMIT && child - first <= INT16_MAX &&
		 SQUASHFS_PLACE_BLOCK(tables->places[child]) == SQUASHFS_PLACE_BLOCK(tables->places[first]) &&
		 !index_is_due(directory, count, reach >= SQUASHFS_METADATA_SIZE));
	return count;
}

static bool add_run(struct inode_tables *tables, struct directory *directory, struct error *err)
{
	const struct layer_tree_node *nodes = tables->tree->nodes.items;
	struct metadata *table = &tables->directories;
	uint32_t first = directory->next;
	struct squashfs_run run;

	if (index_is_due(directory, 0, table->stored != directory->indexed_block))
		index_next_run(directory, &nodes[first], table->stored);
	size_t count = count_run(tables, directory);

	LE_SET(run.count_less_one, count - 1);
	LE_SET(run.inode_block, SQUASHFS_PLACE_BLOCK(tables->places[first]));
	LE_SET(run.inode_number, inode_number(first));
	if (!metadata_add(table, &run, sizeof(run), err))
		return false;
	directory->size += sizeof(run);
	directory->unindexed += count;
	for (; count--; directory->next = nodes[directory->next].end) {
		const struct layer_tree_node *node = &nodes[directory->next];
		struct squashfs_dirent entry;

		LE_SET(entry.inode_offset, SQUASHFS_PLACE_OFFSET(tables->places[directory->next]));
		LE_SET(entry.number_difference, directory->next - first);
		LE_SET(entry.type, type_of(node));
		LE_SET(entry.name_length_less_one, node_name_length(node) - 1);
		if (!metadata_add(table, &entry, sizeof(entry), err) ||
		    !metadata_add(table, node_name(node), node_name_length(node), err))
			return false;
		directory->size += sizeof(entry) + node_name_length(node);
	}
	return true;
}

static bool add_dir_inode(struct inode_tables *tables, uint32_t node, const struct directory *directory,
			  struct error *err)
{
	const struct layer_tree *tree = tables->tree;
	/* By custom the root's parent is one past the last inode. */
	uint32_t parent = inode_number(node ? tree->nodes.items[node].parent : tree->nodes.count);
	uint64_t size = directory->size + SQUASHFS_DOTS_SIZE;
	struct squashfs_long_dir long_form;
	struct squashfs_dir short_form;

	if (!directory->index_count && size <= UINT16_MAX) {
		LE_SET(short_form.block, SQUASHFS_PLACE_BLOCK(directory->place));
		LE_SET(short_form.offset, SQUASHFS_PLACE_OFFSET(directory->place));
		LE_SET(short_form.links, directory->dir_count + 2);
		LE_SET(short_form.size, size);
		LE_SET(short_form.parent, parent);
		return add_inode(tables, node, false, &short_form, sizeof(short_form), err);
	}
	/* The kernel counts its way through a directory in an int. */
	if (size > INT32_MAX) {
		error_set(err, "the names in one directory take over 2 GiB, which is too much for SquashFS");
		return error_hint(err, "spread the files over several directories");
	}
	LE_SET(long_form.block, SQUASHFS_PLACE_BLOCK(directory->place));
	LE_SET(long_form.offset, SQUASHFS_PLACE_OFFSET(directory->place));
	LE_SET(long_form.links, directory->dir_count + 2);
	LE_SET(long_form.size, size);
	LE_SET(long_form.parent, parent);
	LE_SET(long_form.index_count, directory->index_count);
	LE_SET(long_form.xattrs, SQUASHFS_NO_XATTRS);
	return add_inode(tables, node, true, &long_form, sizeof(long_form), err) &&
	       metadata_add(&tables->inodes, directory->index.data, directory->index.size, err);
}

static bool add_dir(struct inode_tables *tables, uint32_t node, struct error *err)
{
	const struct layer_tree_node *nodes = tables->tree->nodes.items;
	SCOPED(directory)
	directory = { .next = node + 1,
		      .end = nodes[node].end,
		      .place = metadata_place(&tables->directories),
		      .indexed_block = tables->directories.stored };

	directory_plan(&directory, nodes);
	while (directory.next < directory.end)
		if (!add_run(tables, &directory, err))
			return false;
	return add_dir_inode(tables, node, &directory, err);
}

/* Every lookup reads its directory's inode. Side by side, these take few of the kernel's eight cached blocks. */
bool inodes_write_dirs(struct inode_tables *tables, struct error *err)
{
	const struct layer_tree_node *nodes = tables->tree->nodes.items;

	for (uint32_t last = 0; last < tables->tree->nodes.count; last++) {
		/* A directory needs the places of all that is in it, so it comes after its last descendant. */
		for (uint32_t node = last; nodes[node].end == last + 1; node = nodes[node].parent) {
			if (nodes[node].type == ENTRY_DIR && !add_dir(tables, node, err))
				return false;
			if (!node)
				break;
		}
	}
	return metadata_end_block(&tables->inodes, err) && metadata_end_block(&tables->directories, err);
}

uint64_t inodes_dir_bound(const struct layer_tree *tree)
{
	uint64_t size = SQUASHFS_METADATA_SIZE;

	for (size_t i = 0; i < tree->nodes.count; i++) {
		size += sizeof(struct squashfs_index) + node_name_length(&tree->nodes.items[i]);
		if (tree->nodes.items[i].type == ENTRY_DIR)
			size += sizeof(struct squashfs_inode) + sizeof(struct squashfs_long_dir);
	}
	return size + (size / SQUASHFS_METADATA_SIZE + 1) * sizeof(le16);
}
