#include "metadata.h"

#include <string.h>
#include <sys/stat.h>

#include "databake/layer/file_time.h"

#define DOTS 2 /* "." and ".." */

struct erofs_inode erofs_inode_of(const struct layer_tree_node *nodes, uint32_t index)
{
	static const unsigned kinds[] = { [ENTRY_FILE] = S_IFREG, [ENTRY_DIR] = S_IFDIR, [ENTRY_SYMLINK] = S_IFLNK };
	const struct layer_tree_node *node = &nodes[index];
	struct erofs_inode inode = {
		.mode = kinds[node->type] | node_mode(node), .links = 1, .serial = index + 1, .mtime = node->mtime
	};

	if (node->type == ENTRY_DIR)
		inode.links++;
	else
		inode.size = node->type == ENTRY_FILE ? node->entry->size : strlen(node->entry->target);
	for (uint32_t child = index + 1; child < node->end; child = nodes[child].end)
		inode.links += nodes[child].type == ENTRY_DIR;
	return inode;
}

/* A short inode has the superblock's time, so a file with content needs a long one. */
size_t erofs_inode_size(const struct erofs_inode *inode)
{
	bool is_long = (S_ISREG(inode->mode) && inode->size) || inode->size > UINT32_MAX || inode->links > UINT16_MAX;

	return is_long ? sizeof(struct erofs_long_inode) : sizeof(struct erofs_short_inode);
}

void erofs_inode_encode(const struct erofs_inode *inode, void *out)
{
	struct erofs_short_inode *short_form = out;
	struct erofs_long_inode *long_form = out;
	bool is_long = erofs_inode_size(inode) == sizeof(*long_form);

	/* Both forms keep these at the same offsets. */
	LE_SET(short_form->format, inode->layout << 1 | (is_long ? EROFS_INODE_LONG : 0));
	LE_SET(short_form->mode, inode->mode);
	LE_SET(short_form->block, inode->size ? inode->block : 0);
	LE_SET(short_form->serial, inode->serial);
	if (is_long) {
		LE_SET(long_form->size, inode->size);
		LE_SET(long_form->links, inode->links);
		LE_SET(long_form->mtime, inode->mtime);
	} else {
		LE_SET(short_form->size, inode->size);
		LE_SET(short_form->links, inode->links);
	}
}

struct name {
	const char *text;
	size_t length;
	uint32_t node;
};

static bool sorts_before(const struct name *a, const struct name *b)
{
	int order = memcmp(a->text, b->text, MIN(a->length, b->length));

	return order ? order < 0 : a->length < b->length;
}

struct erofs_listing erofs_listing_start(const struct layer_tree_node *nodes, uint32_t dir)
{
	return (struct erofs_listing){ nodes, dir, dir + 1, 0 };
}

bool erofs_listing_done(const struct erofs_listing *listing)
{
	return listing->dots == DOTS && listing->child == listing->nodes[listing->dir].end;
}

/* The kernel searches a directory by bisection, so "." and ".." take their places among names such as "-x" and "#". */
static struct name next_name(struct erofs_listing *listing)
{
	const struct layer_tree_node *dir = &listing->nodes[listing->dir];
	struct name dot = { "..", listing->dots + 1, listing->dots ? dir->parent : listing->dir };

	if (listing->child < dir->end) {
		const struct layer_tree_node *child = &listing->nodes[listing->child];
		struct name name = { node_name(child), node_name_length(child), listing->child };

		if (listing->dots == DOTS || !sorts_before(&dot, &name)) {
			listing->child = child->end;
			return name;
		}
	}
	listing->dots++;
	return dot;
}

static size_t pass_block(struct erofs_listing *listing, size_t block_size, size_t *count)
{
	size_t used = 0;

	for (*count = 0; !erofs_listing_done(listing); ++*count) {
		struct erofs_listing after = *listing;
		size_t size = sizeof(struct erofs_dirent) + next_name(&after).length;

		if (used + size > block_size)
			break;
		used += size;
		*listing = after;
	}
	return used;
}

size_t erofs_listing_skip(struct erofs_listing *listing, size_t block_size)
{
	size_t count;

	return pass_block(listing, block_size, &count);
}

size_t erofs_listing_encode(struct erofs_listing *listing, size_t block_size, const uint64_t *nids, char *out)
{
	static const uint8_t types[] = {
		[ENTRY_FILE] = EROFS_TYPE_FILE, [ENTRY_DIR] = EROFS_TYPE_DIR, [ENTRY_SYMLINK] = EROFS_TYPE_SYMLINK
	};
	struct erofs_dirent *dirents = (struct erofs_dirent *)out;
	struct erofs_listing again = *listing;
	size_t count, used = pass_block(listing, block_size, &count), offset = count * sizeof(*dirents);

	for (size_t i = 0; i < count; i++) {
		struct name name = next_name(&again);

		LE_SET(dirents[i].nid, nids[name.node]);
		LE_SET(dirents[i].name_offset, offset);
		dirents[i].type = types[listing->nodes[name.node].type];
		memcpy(out + offset, name.text, name.length);
		offset += name.length;
	}
	return used;
}

void erofs_superblock_encode(struct erofs_superblock *out, unsigned block_bits, uint64_t root_nid, size_t inodes,
			     uint64_t offset, uint64_t end)
{
	LE_SET(out->magic, EROFS_MAGIC);
	out->block_bits = (uint8_t)block_bits;
	LE_SET(out->root_nid, root_nid);
	LE_SET(out->inode_count, inodes);
	LE_SET(out->build_time, FILE_TIME_FIXED);
	LE_SET(out->block_count, end >> block_bits);
	LE_SET(out->inode_block, offset >> block_bits);
}
