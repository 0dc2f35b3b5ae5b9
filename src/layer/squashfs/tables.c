#include "tables.h"

#include <string.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "databake/layer/file_time.h"
#include "inodes.h"

#define IMAGE_UNIT 4096

/*
 * Each table may stay uncompressed while that costs at most this many thousandths of the data's size. The kernel caches
 * only eight metadata blocks, so shuffled reads would decompress the others again and again. The smallest tables gain
 * most for each byte.
 */
#define DIR_INODE_SHARE 1
#define FRAGMENT_TABLE_SHARE 2
#define DIRECTORY_SHARE 6
#define FILE_INODE_SHARE 1

static uint64_t budget(const struct contents *contents, unsigned share)
{
	return contents->end / 1000 * share;
}

uint64_t squashfs_header_size(enum compression_kind kind)
{
	return sizeof(struct squashfs_superblock) + (kind == COMPRESSION_LZ4 ? sizeof(struct squashfs_lz4_options) : 0);
}

static uint64_t table_end(const struct metadata *table)
{
	return table->start + table->stored;
}

static bool move_down(struct metadata *table, uint64_t start, struct error *err)
{
	uint8_t bytes[64 * KiB];

	for (uint64_t at = 0; at < table->stored; at += sizeof(bytes)) {
		size_t size = MIN(sizeof(bytes), table->stored - at);

		if (!file_read_at(table->fd, bytes, size, table->start + at, err) ||
		    !file_write_at(table->fd, bytes, size, start + at, err))
			return false;
	}
	table->start = start;
	return true;
}

/* The two tables grow together, so the second is written out of the way and then moved back against the first. */
static bool write_tree(struct inode_tables *tables, struct error *err)
{
	const struct contents *contents = tables->contents;

	tables->inodes.budget = budget(contents, FILE_INODE_SHARE);
	if (!inodes_write_files(tables, err))
		return false;
	tables->inodes.budget = budget(contents, DIR_INODE_SHARE);
	tables->directories.budget = budget(contents, DIRECTORY_SHARE);
	tables->directories.start = table_end(&tables->inodes) + inodes_dir_bound(tables->tree);
	return inodes_write_dirs(tables, err) && move_down(&tables->directories, table_end(&tables->inodes), err);
}

/* A table of fixed-size rows. The offsets of its blocks follow it, and the superblock points at those. */
struct lookup_table {
	struct metadata rows;
	struct buffer offsets;
};

static void lookup_table_release(struct lookup_table *table)
{
	buffer_release(&table->offsets);
}

static bool lookup_table_add(struct lookup_table *table, const void *row, size_t size, struct error *err)
{
	if (!table->rows.filled)
		le_set(buffer_extend(&table->offsets, sizeof(le64)), sizeof(le64), table_end(&table->rows));
	return metadata_add(&table->rows, row, size, err);
}

static bool lookup_table_end(struct lookup_table *table, le64 field, uint64_t *end, struct error *err)
{
	if (!metadata_end_block(&table->rows, err))
		return false;
	le_set(field, sizeof(le64), table_end(&table->rows));
	*end = table_end(&table->rows) + table->offsets.size;
	return file_write_at(table->rows.fd, table->offsets.data, table->offsets.size, table_end(&table->rows), err);
}

static bool write_fragments(const struct contents *contents, struct compressor *compressor,
			    struct squashfs_superblock *super, uint64_t *end, struct error *err)
{
	SCOPED(lookup_table) table = { { contents->fd, compressor, *end, budget(contents, FRAGMENT_TABLE_SHARE) } };

	for (size_t i = 0; i < contents->fragments.count; i++) {
		struct squashfs_fragment row = { 0 };

		LE_SET(row.start, contents->fragments.items[i].start);
		LE_SET(row.word, contents->fragments.items[i].word);
		if (!lookup_table_add(&table, &row, sizeof(row), err))
			return false;
	}
	LE_SET(super->fragment_count, contents->fragments.count);
	return lookup_table_end(&table, super->fragment_table, end, err);
}

static bool write_owners(int fd, struct compressor *compressor, struct squashfs_superblock *super, uint64_t *end,
			 struct error *err)
{
	SCOPED(lookup_table) table = { { fd, compressor, *end } };
	const le32 root = { 0 };

	LE_SET(super->id_count, 1);
	return lookup_table_add(&table, root, sizeof(root), err) && lookup_table_end(&table, super->id_table, end, err);
}

static bool write_header(int fd, struct compression compression, struct squashfs_superblock *super, struct error *err)
{
	/* An image must name a codec even if it uses none. Every kernel has gzip. */
	static const struct {
		uint16_t codec, flags;
	} codecs[] = {
		[COMPRESSION_NONE] = { SQUASHFS_GZIP,
				       SQUASHFS_RAW_INODES | SQUASHFS_RAW_DATA | SQUASHFS_RAW_FRAGMENTS },
		[COMPRESSION_ZSTD] = { SQUASHFS_ZSTD },
		[COMPRESSION_GZIP] = { SQUASHFS_GZIP },
		[COMPRESSION_LZ4] = { SQUASHFS_LZ4, SQUASHFS_CODEC_OPTIONS },
	};
	struct squashfs_lz4_options lz4;

	LE_SET(super->magic, SQUASHFS_MAGIC);
	LE_SET(super->mtime, FILE_TIME_FIXED);
	LE_SET(super->major, SQUASHFS_MAJOR);
	LE_SET(super->block_size, DATA_BLOCK_SIZE);
	LE_SET(super->block_bits, DATA_BLOCK_BITS);
	LE_SET(super->codec, codecs[compression.kind].codec);
	LE_SET(super->flags, codecs[compression.kind].flags | SQUASHFS_DEDUPLICATED | SQUASHFS_WITHOUT_XATTRS);
	LE_SET(super->xattr_table, SQUASHFS_NO_TABLE);
	LE_SET(super->export_table, SQUASHFS_NO_TABLE);
	LE_SET(lz4.header, (sizeof(lz4) - sizeof(lz4.header)) | SQUASHFS_METADATA_RAW);
	LE_SET(lz4.version, 1);
	LE_SET(lz4.flags, compression.level > 1);
	return file_write_at(fd, super, sizeof(*super), 0, err) &&
	       (compression.kind != COMPRESSION_LZ4 || file_write_at(fd, &lz4, sizeof(lz4), sizeof(*super), err));
}

/* Cutting first drops what duplicates and the directory table's first place have left behind. */
static bool pad_image(int fd, uint64_t end, uint64_t size, struct error *err)
{
	return (ftruncate(fd, (off_t)end) == 0 && ftruncate(fd, (off_t)size) == 0) ||
	       error_errno(err, "set the size of the image");
}

bool squashfs_write_tables(const struct contents *contents, struct compressor *compressor,
			   const struct layer_tree *tree, const uint32_t *files, size_t count, struct packed *result,
			   struct error *err)
{
	AUTO_FREE uint64_t *places = memory_zeroed(tree->nodes.count, sizeof(*places));
	int fd = contents->fd;
	struct inode_tables tables = { contents, tree, places, { fd, compressor, contents->end }, { fd, compressor } };
	struct squashfs_superblock super = { 0 };

	for (size_t i = 0; i < count; i++) {
		uint32_t node = tree->node_of_member[i];

		if (tree->nodes.items[node].entry->size)
			places[node] = files[i];
	}
	if (!write_tree(&tables, err))
		return false;
	uint64_t end = table_end(&tables.directories);

	if (!write_fragments(contents, compressor, &super, &end, err) ||
	    !write_owners(fd, compressor, &super, &end, err))
		return false;
	LE_SET(super.inode_count, tree->nodes.count);
	LE_SET(super.root, places[0]);
	LE_SET(super.inode_table, tables.inodes.start);
	LE_SET(super.directory_table, tables.directories.start);
	LE_SET(super.size, end);
	*result = (struct packed){ .size = ROUND_UP(end, IMAGE_UNIT), .metadata_offset = contents->end };
	return write_header(fd, compressor_setting(compressor), &super, err) && pad_image(fd, end, result->size, err);
}
