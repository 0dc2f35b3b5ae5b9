/* Opens an image as a filesystem. */
#include "read.h"

#define CACHE_SIZE (10 * MiB)
/* No two names in a directory are the same, so no codec shrinks one further than this. */
#define BEST_DIRECTORY_RATIO 256
/* Thousands of tiny layers may be open at once, so the marks take less memory than their image has bytes. */
#define MARKS_MAX 16384
#define BYTES_PER_MARK 64

static bool squashfs_stat(struct filesystem *filesystem, uint64_t id, struct node *node, struct error *err)
{
	struct squashfs *self = (struct squashfs *)filesystem;
	SCOPED(inode) inode = { 0 };

	if (!squashfs_read_inode(self, id, &inode, err))
		return false;
	*node = (struct node){ .id = id, .size = inode.size, .mtime = inode.mtime };
	switch (inode.type) {
	case SQUASHFS_FILE:
		node->type = NODE_FILE;
		node->executable = inode.mode & 0111;
		return !inode.size || squashfs_locate_file(self, &inode, &node->offset, err);
	case SQUASHFS_DIR:
		/* Its size on disk is not recorded, so this is a lower bound. */
		node->type = NODE_DIR;
		node->size = (inode.size + BEST_DIRECTORY_RATIO - 1) / BEST_DIRECTORY_RATIO;
		return true;
	case SQUASHFS_SYMLINK:
		node->type = NODE_SYMLINK;
		return true;
	default:
		node->type = inode.type == SQUASHFS_CHARACTER_DEVICE && !inode.device ? NODE_WHITEOUT : NODE_SPECIAL;
		return true;
	}
}

static bool squashfs_read_at(struct filesystem *filesystem, uint64_t id, void *data, size_t size, uint64_t offset,
			     struct error *err)
{
	struct squashfs *self = (struct squashfs *)filesystem;
	SCOPED(inode) inode = { 0 };

	if (!squashfs_read_inode(self, id, &inode, err))
		return false;
	if (inode.type != SQUASHFS_FILE && inode.type != SQUASHFS_SYMLINK)
		return squashfs_damaged(err, "a file's inode is of another type");
	if (offset > inode.size || size > inode.size - offset)
		return squashfs_damaged(err, "a read passes the end of a file");
	if (inode.type == SQUASHFS_FILE)
		return squashfs_read_file(self, &inode, data, size, offset, err);
	return table_cursor_read(&inode.rest, NULL, offset, err) && table_cursor_read(&inode.rest, data, size, err);
}

static void squashfs_close(struct filesystem *filesystem)
{
	struct squashfs *self = (struct squashfs *)filesystem;

	pthread_mutex_destroy(&self->marks_lock);
	free(self);
}

static bool read_codec(const struct squashfs_superblock *super, enum compression_kind *kind, struct error *err)
{
	static const struct {
		enum compression_kind kind;
		const char *unread;
	} codecs[] = {
		[SQUASHFS_GZIP] = { COMPRESSION_GZIP }, [SQUASHFS_LZMA] = { .unread = "lzma" },
		[SQUASHFS_LZO] = { .unread = "lzo" },   [SQUASHFS_XZ] = { .unread = "xz" },
		[SQUASHFS_LZ4] = { COMPRESSION_LZ4 },   [SQUASHFS_ZSTD] = { COMPRESSION_ZSTD },
	};
	uint64_t codec = LE_GET(super->codec);

	if (!codec || codec >= COUNT_OF(codecs))
		return squashfs_damaged(err, "it names no known codec");
	*kind = codecs[codec].kind;
	if (!codecs[codec].unread)
		return true;
	error_set(err, "this version cannot read SquashFS that is compressed with %s", codecs[codec].unread);
	return error_hint(err, "unpack it with unsquashfs, or make it again with zstd, gzip or lz4");
}

static bool read_superblock(struct ranged *image, struct squashfs_superblock *super, struct error *err)
{
	if (!ranged_read(image, super, sizeof(*super), 0, err))
		return false;
	uint64_t bits = LE_GET(super->block_bits), size = LE_GET(super->size);

	if (LE_GET(super->magic) != SQUASHFS_MAGIC)
		return error_of_kind(err, ERROR_DAMAGED, "it is not a SquashFS filesystem");
	if (LE_GET(super->major) != SQUASHFS_MAJOR || LE_GET(super->minor))
		return error_set(err, "this version reads SquashFS 4.0, not %u.%u", (unsigned)LE_GET(super->major),
				 (unsigned)LE_GET(super->minor));
	if (bits < SQUASHFS_BLOCK_BITS_MIN || bits > SQUASHFS_BLOCK_BITS_MAX || LE_GET(super->block_size) != 1U << bits)
		return squashfs_damaged(err, "its block size is not valid");
	if (size > image->size)
		return squashfs_damaged(err, "it is cut short");
	if (LE_GET(super->inode_table) >= LE_GET(super->directory_table) || LE_GET(super->directory_table) > size ||
	    (LE_GET(super->fragment_count) && LE_GET(super->fragment_table) > size))
		return squashfs_damaged(err, "its tables are out of place");
	return true;
}

struct filesystem *squashfs_open(struct ranged *image, struct error *err)
{
	struct squashfs_superblock super;
	enum compression_kind codec = COMPRESSION_NONE;

	if (!read_superblock(image, &super, err) || !read_codec(&super, &codec, err))
		return NULL;
	size_t mark_count = MIN(LE_GET(super.size) / BYTES_PER_MARK + 1, MARKS_MAX);
	struct squashfs *self = memory_zeroed(1, sizeof(*self) + mark_count * sizeof(*self->marks));

	self->filesystem = (struct filesystem){
		.root = LE_GET(super.root),
		.size = image->size,
		.block_size = LE_GET(super.block_size),
		.codec = codec,
		.blocks = cache_partition_private((struct memory_limits){ .bytes[LRU_BLOCKS] = CACHE_SIZE }),
		.stat = squashfs_stat,
		.find = squashfs_find,
		.list = squashfs_list,
		.read_at = squashfs_read_at,
		.locate = squashfs_locate,
		.close = squashfs_close,
	};
	self->image = image;
	self->codec = codec;
	self->block_size = LE_GET(super.block_size);
	self->fragment_count = LE_GET(super.fragment_count);
	self->inode_table = LE_GET(super.inode_table);
	self->directory_table = LE_GET(super.directory_table);
	self->fragment_table = LE_GET(super.fragment_table);
	self->end = LE_GET(super.size);
	self->mark_count = mark_count;
	pthread_mutex_init(&self->marks_lock, NULL);
	return &self->filesystem;
}
