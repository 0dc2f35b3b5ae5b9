/* Reads EROFS, ours and mkfs.erofs's: the superblock, directories and attributes. */
#include <string.h>

#include "databake/tree/path.h"
#include "inode.h"

/* All features up to long xattr prefixes. Later ones widen or move fields. */
#define KNOWN_FEATURES 0x7FU
#define BLOCK_BITS_MIN 9
#define BLOCK_BITS_MAX 16
#define CACHE_SIZE (4 * MiB)

#define MODE_TYPE 0170000U
#define MODE_FILE 0100000U
#define MODE_DIR 0040000U
#define MODE_SYMLINK 0120000U
#define MODE_CHARACTER_DEVICE 0020000U

#define XATTR_PREFIX_TRUSTED 4

static bool erofs_read_at(struct filesystem *filesystem, uint64_t id, void *data, size_t size, uint64_t offset,
			  struct error *err)
{
	const struct erofs *self = (struct erofs *)filesystem;
	struct inode inode = { 0 };

	return erofs_read_inode(self, id, &inode, err) && erofs_read_content(self, &inode, data, size, offset, err);
}

static bool erofs_locate(struct filesystem *filesystem, uint64_t id, uint64_t *offset, uint64_t *length,
			 struct error *err)
{
	const struct erofs *self = (struct erofs *)filesystem;
	struct inode inode = { 0 };

	return erofs_read_inode(self, id, &inode, err) &&
	       erofs_locate_content(self, &inode, 0, inode.size, offset, length, err);
}

/* Moves *offset past one attribute, and sets *opaque if it is trusted.overlay.opaque=y. */
static bool read_xattr(const struct erofs *self, uint64_t *offset, bool *opaque, struct error *err)
{
	static const char wanted[] = "overlay.opaquey";
	char text[sizeof(wanted) - 1];
	struct erofs_xattr xattr;
	uint64_t start = *offset;

	if (!ranged_read(self->image, &xattr, sizeof(xattr), start, err))
		return false;
	*offset += ROUND_UP(sizeof(xattr) + xattr.name_length + LE_GET(xattr.value_length), 4);
	if (xattr.prefix != XATTR_PREFIX_TRUSTED || xattr.name_length != sizeof(text) - 1 ||
	    LE_GET(xattr.value_length) != 1)
		return true;
	if (!ranged_read(self->image, text, sizeof(text), start + sizeof(xattr), err))
		return false;
	*opaque |= memcmp(text, wanted, sizeof(text)) == 0;
	return true;
}

static bool read_opaque(const struct erofs *self, const struct inode *inode, bool *opaque, struct error *err)
{
	struct erofs_xattr_header header;
	uint64_t offset = inode->xattrs + sizeof(header);

	if (inode->tail == inode->xattrs)
		return true;
	if (!ranged_read(self->image, &header, sizeof(header), inode->xattrs, err))
		return false;
	for (unsigned i = 0; i < header.shared_count; i++, offset += sizeof(le32)) {
		le32 id;

		if (!ranged_read(self->image, id, sizeof(id), offset, err) ||
		    !read_xattr(self, &(uint64_t){ self->shared_xattrs + 4 * LE_GET(id) }, opaque, err))
			return false;
	}
	while (offset < inode->tail)
		if (!read_xattr(self, &offset, opaque, err))
			return false;
	return true;
}

static bool erofs_stat(struct filesystem *filesystem, uint64_t id, struct node *node, struct error *err)
{
	const struct erofs *self = (struct erofs *)filesystem;
	struct inode inode = { 0 };

	if (!erofs_read_inode(self, id, &inode, err))
		return false;
	*node = (struct node){ .id = id, .size = inode.size, .mtime = inode.mtime };
	switch (inode.mode & MODE_TYPE) {
	case MODE_FILE:
		node->type = NODE_FILE;
		node->executable = inode.mode & 0111;
		node->contiguous = inode.size && inode.layout == EROFS_LAYOUT_FLAT;
		node->offset = erofs_content_position(self, &inode);
		return true;
	case MODE_DIR:
		node->type = NODE_DIR;
		/* overlayfs merges the roots of its layers, whatever their attributes say. */
		return id == filesystem->root || read_opaque(self, &inode, &node->opaque, err);
	case MODE_SYMLINK:
		node->type = NODE_SYMLINK;
		return true;
	default:
		/* A device keeps its number where a file keeps its block; overlayfs takes 0:0 for a whiteout. */
		node->type = (inode.mode & MODE_TYPE) == MODE_CHARACTER_DEVICE && !inode.blocks ? NODE_WHITEOUT
												: NODE_SPECIAL;
		node->size = 0;
		return true;
	}
}

/* A directory, with one of its blocks in memory. */
struct directory {
	const struct erofs *erofs;
	struct inode inode;
	uint64_t block_count;
	char *block;
	size_t size, count; /* of that block's bytes and entries */
};

static void directory_release(struct directory *directory)
{
	free(directory->block);
}

static bool directory_open(struct directory *directory, const struct erofs *erofs, uint64_t nid, struct error *err)
{
	directory->erofs = erofs;
	if (!erofs_read_inode(erofs, nid, &directory->inode, err))
		return false;
	if ((directory->inode.mode & MODE_TYPE) != MODE_DIR)
		return erofs_damaged(err, "a directory's inode is of another type");
	directory->block_count = (directory->inode.size + erofs->block_size - 1) / erofs->block_size;
	directory->block =
		memory_zeroed(1, MIN(directory->inode.size, erofs->block_size) + sizeof(struct erofs_dirent));
	return true;
}

static bool directory_load(struct directory *directory, uint64_t block, struct error *err)
{
	uint64_t offset = block * directory->erofs->block_size;

	directory->size = MIN(directory->erofs->block_size, directory->inode.size - offset);
	if (!erofs_read_content(directory->erofs, &directory->inode, directory->block, directory->size, offset, err))
		return false;
	size_t names = LE_GET(((const struct erofs_dirent *)directory->block)->name_offset);

	directory->count = names / sizeof(struct erofs_dirent);
	if (!directory->count || names >= directory->size || names % sizeof(struct erofs_dirent))
		return erofs_damaged(err, "a directory block is not valid");
	return true;
}

struct named_inode {
	char name[PATH_NAME_LIMIT + 1];
	uint64_t nid;
};

static bool directory_entry(const struct directory *directory, size_t index, struct named_inode *entry,
			    struct error *err)
{
	const struct erofs_dirent *entries = (const struct erofs_dirent *)directory->block;
	bool last = index + 1 == directory->count;
	size_t start = LE_GET(entries[index].name_offset);
	size_t end = last ? directory->size : LE_GET(entries[index + 1].name_offset);

	if (start >= end || end > directory->size)
		return erofs_damaged(err, "a name lies outside its directory block");
	const char *name = directory->block + start;
	size_t length = strnlen(name, end - start);

	if (!length || length > PATH_NAME_LIMIT || (!last && length != end - start) || memchr(name, '/', length))
		return erofs_damaged(err, "a name is empty, too long, or holds a slash or a NUL");
	memcpy(entry->name, name, length);
	entry->name[length] = '\0';
	entry->nid = LE_GET(entries[index].nid);
	return true;
}

/* A position is where a block starts in the directory, plus the number of an entry in it. */
static bool erofs_list(struct filesystem *filesystem, uint64_t dir, uint64_t *position, filesystem_visitor *visit,
		       void *context, struct error *err)
{
	SCOPED(directory) directory = { 0 };
	struct named_inode entry = { 0 }, previous;

	if (!directory_open(&directory, (struct erofs *)filesystem, dir, err))
		return false;
	uint64_t block_size = directory.erofs->block_size, first = *position % block_size;

	for (uint64_t block = *position / block_size; block < directory.block_count; block++, first = 0) {
		if (!directory_load(&directory, block, err))
			return false;
		for (size_t i = first; i < directory.count; i++) {
			previous = entry;
			*position = block * block_size + i + 1;
			if (!directory_entry(&directory, i, &entry, err))
				return false;
			if (strcmp(previous.name, entry.name) >= 0)
				return erofs_damaged(err, "a directory's names are repeated or out of order");
			if (strcmp(entry.name, ".") != 0 && strcmp(entry.name, "..") != 0 &&
			    !visit(context, entry.name, entry.nid, err))
				return false;
		}
	}
	return true;
}

static bool erofs_find(struct filesystem *filesystem, uint64_t dir, const char *name, uint64_t *id, bool *found,
		       struct error *err)
{
	SCOPED(directory) directory = { 0 };
	struct named_inode entry = { 0 };

	*found = false;
	if (!directory_open(&directory, (struct erofs *)filesystem, dir, err))
		return false;
	for (uint64_t low = 0, high = directory.block_count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		size_t passed = 0;
		int order = 1;

		if (!directory_load(&directory, middle, err))
			return false;
		for (; order > 0 && passed < directory.count; passed++) {
			if (!directory_entry(&directory, passed, &entry, err))
				return false;
			order = strcmp(name, entry.name);
		}
		if (order > 0) {
			low = middle + 1;
		} else if (order < 0 && passed == 1) {
			high = middle;
		} else {
			*found = order == 0;
			*id = entry.nid;
			break;
		}
	}
	return true;
}

static void erofs_close(struct filesystem *filesystem)
{
	free(filesystem);
}

static bool read_superblock(struct ranged *image, struct erofs_superblock *super, struct error *err)
{
	if (!ranged_read(image, super, sizeof(*super), EROFS_SUPERBLOCK_OFFSET, err))
		return false;
	if (LE_GET(super->magic) != EROFS_MAGIC)
		return error_of_kind(err, ERROR_DAMAGED, "it is not an EROFS filesystem");
	if (super->block_bits < BLOCK_BITS_MIN || super->block_bits > BLOCK_BITS_MAX || super->directory_block_bits)
		return erofs_damaged(err, "its block size is not valid");
	if (LE_GET(super->incompatible_features) & ~(uint64_t)KNOWN_FEATURES)
		return error_set(err, "this version cannot read EROFS with the features 0x%x",
				 (unsigned)LE_GET(super->incompatible_features) & ~KNOWN_FEATURES);
	if (LE_GET(super->extra_devices))
		return error_set(err, "this version cannot read EROFS that keeps its data on other devices");
	return true;
}

/* Without big clusters, the superblock lists no codecs, and there is only LZ4. */
static enum compression_kind newest_codec(const struct erofs_superblock *super)
{
	uint64_t features = LE_GET(super->incompatible_features);

	if (features & EROFS_FEATURE_BIG_CLUSTERS && LE_GET(super->compression) & 1U << EROFS_CODEC_ZSTD)
		return COMPRESSION_ZSTD;
	return features & (EROFS_FEATURE_ZERO_PADDING | EROFS_FEATURE_BIG_CLUSTERS) ? COMPRESSION_LZ4
										    : COMPRESSION_NONE;
}

struct filesystem *erofs_open(struct ranged *image, struct error *err)
{
	struct erofs_superblock super;

	if (!read_superblock(image, &super, err))
		return NULL;
	struct erofs *self = NEW(struct erofs);

	self->filesystem = (struct filesystem){
		.root = LE_GET(super.root_nid),
		.size = image->size,
		.block_size = 1U << super.block_bits,
		.codec = newest_codec(&super),
		.blocks = cache_partition_private((struct memory_limits){ .bytes[LRU_BLOCKS] = CACHE_SIZE }),
		.stat = erofs_stat,
		.find = erofs_find,
		.list = erofs_list,
		.read_at = erofs_read_at,
		.locate = erofs_locate,
		.close = erofs_close,
	};
	self->image = image;
	self->features = LE_GET(super.incompatible_features);
	self->packed_nid = self->features & EROFS_FEATURE_FRAGMENTS ? LE_GET(super.packed_nid) : 0;
	self->block_bits = super.block_bits;
	self->block_size = 1ULL << super.block_bits;
	self->inodes = LE_GET(super.inode_block) * self->block_size;
	self->shared_xattrs = LE_GET(super.xattr_block) * self->block_size;
	return &self->filesystem;
}
