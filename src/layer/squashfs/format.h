/*
 * These are the on-disk structures of SquashFS 4.0. Fields are little-endian byte arrays, so nothing needs alignment.
 */
#pragma once

#include <assert.h>

#include "databake/base/endian.h"

#define SQUASHFS_MAGIC 0x73717368U
#define SQUASHFS_MAJOR 4
#define SQUASHFS_BLOCK_BITS_MIN 12
#define SQUASHFS_BLOCK_BITS_MAX 20
#define SQUASHFS_NO_TABLE UINT64_MAX
#define SQUASHFS_NO_FRAGMENT UINT32_MAX
#define SQUASHFS_NO_XATTRS UINT32_MAX

enum squashfs_codec {
	SQUASHFS_GZIP = 1,
	SQUASHFS_LZMA,
	SQUASHFS_LZO,
	SQUASHFS_XZ,
	SQUASHFS_LZ4,
	SQUASHFS_ZSTD,
};

enum squashfs_flag {
	SQUASHFS_RAW_INODES = 0x1,
	SQUASHFS_RAW_DATA = 0x2,
	SQUASHFS_RAW_FRAGMENTS = 0x8,
	SQUASHFS_DEDUPLICATED = 0x40,
	SQUASHFS_WITHOUT_XATTRS = 0x200,
	SQUASHFS_CODEC_OPTIONS = 0x400,
};

struct squashfs_superblock {
	le32 magic, inode_count, mtime, block_size, fragment_count;
	le16 codec, block_bits, flags, id_count, major, minor;
	le64 root, size, id_table, xattr_table, inode_table, directory_table, fragment_table, export_table;
};
static_assert(sizeof(struct squashfs_superblock) == 96, "SquashFS superblock");

/* A metadata block of its own, after the superblock. */
struct squashfs_lz4_options {
	le16 header;
	le32 version, flags;
};
static_assert(sizeof(struct squashfs_lz4_options) == 10, "SquashFS LZ4 options");

/* Tables are cut into blocks of this size. Each is stored behind 16 bits: its length, and whether it is raw. */
#define SQUASHFS_METADATA_SIZE 8192U
#define SQUASHFS_METADATA_RAW 0x8000U
/* A place in a table: where its block is stored, from the table's start, and how far into the block it is. */
#define SQUASHFS_PLACE(block, offset) ((uint64_t)(block) << 16 | (offset))
#define SQUASHFS_PLACE_BLOCK(place) ((place) >> 16)
#define SQUASHFS_PLACE_OFFSET(place) ((place)&0xFFFF)

/* The word that describes a data block or fragment: its stored length, which is 0 for a hole, and this flag. */
#define SQUASHFS_BLOCK_RAW 0x1000000U
#define SQUASHFS_BLOCK_LENGTH(word) ((word) & ~SQUASHFS_BLOCK_RAW)

enum squashfs_type {
	SQUASHFS_DIR = 1,
	SQUASHFS_FILE,
	SQUASHFS_SYMLINK,
	SQUASHFS_BLOCK_DEVICE,
	SQUASHFS_CHARACTER_DEVICE,
	SQUASHFS_PIPE,
	SQUASHFS_SOCKET,
};
/* Added to a type for its long inode. */
#define SQUASHFS_LONG 7

/* One of the following comes after it. */
struct squashfs_inode {
	le16 type, mode, owner, group;
	le32 mtime, number;
};
static_assert(sizeof(struct squashfs_inode) == 16, "SquashFS inode");

/* A directory's size counts this much for "." and "..", which are not stored. */
#define SQUASHFS_DOTS_SIZE 3

struct squashfs_dir {
	le32 block, links;
	le16 size, offset;
	le32 parent;
};
static_assert(sizeof(struct squashfs_dir) == 16, "SquashFS directory");

/* Its index follows. */
struct squashfs_long_dir {
	le32 links, size, block, parent;
	le16 index_count, offset;
	le32 xattrs;
};
static_assert(sizeof(struct squashfs_long_dir) == 24, "SquashFS long directory");

/* Points at a run. The run's first name follows. */
struct squashfs_index {
	le32 position, block, name_length_less_one;
};
static_assert(sizeof(struct squashfs_index) == 12, "SquashFS directory index");

/* In both forms a word for each block follows. */
struct squashfs_file {
	le32 start, fragment, fragment_offset, size;
};
static_assert(sizeof(struct squashfs_file) == 16, "SquashFS file");

struct squashfs_long_file {
	le64 start, size, hole_bytes;
	le32 links, fragment, fragment_offset, xattrs;
};
static_assert(sizeof(struct squashfs_long_file) == 40, "SquashFS long file");

/* The target follows. */
struct squashfs_symlink {
	le32 links, size;
};
static_assert(sizeof(struct squashfs_symlink) == 8, "SquashFS symlink");

struct squashfs_device {
	le32 links, number;
};
static_assert(sizeof(struct squashfs_device) == 8, "SquashFS device");

/* A directory is a series of runs: entries whose inodes start in one block and have numbers close together. */
#define SQUASHFS_RUN_LIMIT 256
struct squashfs_run {
	le32 count_less_one, inode_block, inode_number;
};
static_assert(sizeof(struct squashfs_run) == 12, "SquashFS directory header");

/* The name follows. */
struct squashfs_dirent {
	le16 inode_offset, number_difference, type, name_length_less_one;
};
static_assert(sizeof(struct squashfs_dirent) == 8, "SquashFS directory entry");

struct squashfs_fragment {
	le64 start;
	le32 word, unused;
};
static_assert(sizeof(struct squashfs_fragment) == 16, "SquashFS fragment");
#define SQUASHFS_FRAGMENTS_PER_BLOCK (SQUASHFS_METADATA_SIZE / sizeof(struct squashfs_fragment))
