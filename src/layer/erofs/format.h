/* The parts of EROFS's on-disk format that we use. Fields are little-endian byte arrays, so nothing needs alignment. */
#pragma once

#include <assert.h>

#include "databake/base/endian.h"

#define EROFS_MAGIC 0xE0F5E1E2U
#define EROFS_SUPERBLOCK_OFFSET 1024
#define EROFS_SLOT 32 /* an inode's number, its nid, counts these from the start of the inode area */

struct erofs_superblock {
	le32 magic, checksum, compatible_features;
	uint8_t block_bits, extra_slots;
	le16 root_nid;
	le64 inode_count, build_time;
	le32 build_time_ns, block_count, inode_block, xattr_block;
	uint8_t uuid[16];
	char volume_name[16];
	le32 incompatible_features;
	le16 compression, extra_devices, device_slot;
	uint8_t directory_block_bits, xattr_prefixes[5];
	le64 packed_nid; /* of the nameless file that holds the fragments of others */
	uint8_t unused[24];
};
static_assert(sizeof(struct erofs_superblock) == 128, "EROFS superblock");

#define EROFS_FEATURE_ZERO_PADDING 0x01U /* compressed bytes end with their cluster, after zeros */
#define EROFS_FEATURE_BIG_CLUSTERS 0x02U /* also: each codec's settings follow the superblock */
#define EROFS_FEATURE_FRAGMENTS 0x20U    /* also: files may share clusters */

enum erofs_codec {
	EROFS_CODEC_LZ4,
	EROFS_CODEC_LZMA,
	EROFS_CODEC_DEFLATE,
	EROFS_CODEC_ZSTD,
};

/* `size` counts the bytes after itself. */
struct erofs_lz4_settings {
	le16 size, longest_distance, cluster_blocks;
	uint8_t unused[10];
};
static_assert(sizeof(struct erofs_lz4_settings) == 16, "EROFS LZ4 settings");

struct erofs_zstd_settings {
	le16 size;
	uint8_t format, window_bits_over_10, unused[4];
};
static_assert(sizeof(struct erofs_zstd_settings) == 8, "EROFS zstd settings");

/* An inode's `format`: bit 0 picks the long form, and bits 1 to 3 say where the data lies. */
#define EROFS_INODE_LONG 1U
#define EROFS_LAYOUT(format) (((format) >> 1) & 7U)
#define EROFS_LAYOUT_FLAT 0U
#define EROFS_LAYOUT_FULL_INDEX 1U
#define EROFS_LAYOUT_INLINE_TAIL 2U
#define EROFS_LAYOUT_COMPACT_INDEX 3U
#define EROFS_LAYOUT_CHUNKS 4U

struct erofs_short_inode {
	le16 format, xattr_count, mode, links;
	le32 size, mtime, block, serial;
	le16 uid, gid;
	le32 unused;
};
static_assert(sizeof(struct erofs_short_inode) == EROFS_SLOT, "EROFS short inode");

struct erofs_long_inode {
	le16 format, xattr_count, mode, block_high;
	le64 size;
	le32 block, serial, uid, gid;
	le64 mtime;
	le32 mtime_ns, links;
	uint8_t unused[16];
};
static_assert(sizeof(struct erofs_long_inode) == 2 * EROFS_SLOT, "EROFS long inode");

/* An inode's attributes follow it: this header, the numbers of shared ones, then its own. */
struct erofs_xattr_header {
	le32 filter;
	uint8_t shared_count, unused[7];
};
static_assert(sizeof(struct erofs_xattr_header) == 12, "EROFS xattr header");

struct erofs_xattr {
	uint8_t name_length, prefix;
	le16 value_length;
};
static_assert(sizeof(struct erofs_xattr) == 4, "EROFS xattr");

/* A directory block is these, then their names. All of a directory's names, "." and ".." too, are in byte order. */
struct erofs_dirent {
	le64 nid;
	le16 name_offset;
	uint8_t type, unused;
};
static_assert(sizeof(struct erofs_dirent) == 12, "EROFS directory entry");

enum erofs_type {
	EROFS_TYPE_FILE = 1,
	EROFS_TYPE_DIR = 2,
	EROFS_TYPE_SYMLINK = 7,
};

/*
 * A compressed file is a row of extents, each stored as one cluster of whole blocks. After its inode, on a multiple of
 * 8, come this header and an index with a mark for each block's worth of content. The kernel calls a mark a
 * logical cluster index.
 */
struct erofs_index_header {
	union {
		le32 fragment_offset;
		struct {
			le16 unused, inline_size;
		};
	};
	le16 options;
	uint8_t codecs; /* four bits for each of the two kinds of head */
	uint8_t extra_mark_bits;
};
static_assert(sizeof(struct erofs_index_header) == 8, "EROFS index header");

/* With this bit in the header's 8 bytes, the others are the offset of the whole file in the packed inode. */
#define EROFS_WHOLE_FRAGMENT (1ULL << 63)

#define EROFS_INDEX_DENSE 0x01U         /* a compact index has packs of 16 marks; a full one is a list of extents */
#define EROFS_INDEX_BIG_HEADS 0x02U     /* clusters of EROFS_MARK_HEAD may have several blocks */
#define EROFS_INDEX_BIG_OTHERS 0x04U    /* and so may the others */
#define EROFS_INDEX_INLINE_TAIL 0x08U   /* the last cluster follows the index */
#define EROFS_INDEX_INTERLACED 0x10U    /* a plain cluster is rotated, so that bytes keep their offset in a block */
#define EROFS_INDEX_FRAGMENT_TAIL 0x20U /* the last extent lies in the packed inode */

/* All but EROFS_MARK_INSIDE say that an extent starts within the mark's block. */
enum erofs_mark_type {
	EROFS_MARK_PLAIN,
	EROFS_MARK_HEAD,
	EROFS_MARK_INSIDE,
	EROFS_MARK_SECOND_HEAD,
};
/* The mark after a head holds this and the cluster's blocks, where later ones hold their distance from the head. */
#define EROFS_MARK_BLOCK_COUNT 0x800U
#define EROFS_MARK_PARTIAL 0x8000U /* in `type`: the extent is only the start of what its cluster gives */

struct erofs_full_mark {
	le16 type, start;
	union {
		le32 block;
		struct {
			le16 back, ahead;
		};
	};
};
static_assert(sizeof(struct erofs_full_mark) == 8, "EROFS full mark");

/*
 * A compact index is made of packs: marks as bit fields, then the block from which their clusters count. Small packs
 * lead up to a multiple of 32 bytes, dense ones follow, and small ones take the rest.
 */
#define EROFS_SMALL_PACK_MARKS 2U
#define EROFS_SMALL_PACK_SIZE 8U
#define EROFS_DENSE_PACK_MARKS 16U
#define EROFS_DENSE_PACK_SIZE 32U
#define EROFS_MARK_VALUE_BITS 12U /* at least; the type's two bits follow */

/* A chunked inode keeps these in place of its block. */
#define EROFS_CHUNK_EXTRA_BITS 0x1FU
#define EROFS_CHUNK_WIDE 0x20U /* 8 bytes for each chunk, of which the last 4 are its block */
#define EROFS_CHUNK_HOLE UINT32_MAX
