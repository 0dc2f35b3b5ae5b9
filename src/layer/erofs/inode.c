#include "inode.h"

#include <lz4.h>
#include <string.h>
#include <zstd.h>

#include "databake/io/compress.h"
#include "index_read.h"

#define WINDOW_BITS_MAX 20 /* the kernel's limit for zstd */

static bool is_flat(const struct inode *inode)
{
	return inode->layout == EROFS_LAYOUT_FLAT || inode->layout == EROFS_LAYOUT_INLINE_TAIL;
}

bool erofs_read_inode(const struct erofs *erofs, uint64_t nid, struct inode *inode, struct error *err)
{
	union {
		struct erofs_short_inode short_form;
		struct erofs_long_inode long_form;
	} disk;

	if (nid > erofs->image->size / EROFS_SLOT)
		return erofs_damaged(err, "an inode lies past its end");
	uint64_t offset = erofs->inodes + nid * EROFS_SLOT;

	if (!ranged_read(erofs->image, &disk, sizeof(disk.short_form), offset, err))
		return false;
	uint64_t format = LE_GET(disk.short_form.format), xattr_count = LE_GET(disk.short_form.xattr_count);
	bool is_long = format & EROFS_INODE_LONG;

	if (is_long && !ranged_read(erofs->image, &disk, sizeof(disk.long_form), offset, err))
		return false;
	inode->mode = LE_GET(disk.short_form.mode);
	inode->layout = EROFS_LAYOUT(format);
	inode->size = is_long ? LE_GET(disk.long_form.size) : LE_GET(disk.short_form.size);
	inode->mtime = is_long ? (uint32_t)LE_GET(disk.long_form.mtime) : 0;
	inode->xattrs = offset + (is_long ? sizeof(disk.long_form) : sizeof(disk.short_form));
	inode->tail = inode->xattrs + (xattr_count ? sizeof(struct erofs_xattr_header) + 4 * (xattr_count - 1) : 0);
	inode->block = LE_GET(disk.short_form.block);
	inode->blocks = inode->block * erofs->block_size;
	inode->blocks_size = inode->size;
	if (inode->layout == EROFS_LAYOUT_INLINE_TAIL && inode->size)
		inode->blocks_size = (inode->size - 1) / erofs->block_size * erofs->block_size;
	if (inode->size > INT64_MAX ||
	    (is_flat(inode) && inode->blocks_size && inode->blocks + inode->blocks_size > erofs->image->size))
		return erofs_damaged(err, "a file lies past its end");
	return true;
}

static bool is_compressed(const struct inode *inode)
{
	return inode->layout == EROFS_LAYOUT_FULL_INDEX || inode->layout == EROFS_LAYOUT_COMPACT_INDEX;
}

/* Bytes that lie in two runs: `first_size` of them at `first`, and the others at `second`. */
struct runs {
	uint64_t first, first_size, second;
};

static bool read_runs(struct ranged *image, struct runs runs, char *data, size_t size, uint64_t offset,
		      struct error *err)
{
	size_t head = offset < runs.first_size ? MIN(size, runs.first_size - offset) : 0;

	if (head && !ranged_read(image, data, head, runs.first + offset, err))
		return false;
	return head == size ||
	       ranged_read(image, data + head, size - head, runs.second + offset + head - runs.first_size, err);
}

static bool find_chunk(const struct erofs *erofs, const struct inode *inode, uint64_t number, uint64_t *block,
		       struct error *err)
{
	uint64_t width = inode->block & EROFS_CHUNK_WIDE ? sizeof(le64) : sizeof(le32);
	le32 field;

	if ((uint16_t)inode->block & ~(EROFS_CHUNK_EXTRA_BITS | EROFS_CHUNK_WIDE))
		return erofs_damaged(err, "a file's chunks are of an unknown kind");
	if (!ranged_read(erofs->image, field, sizeof(field),
			 ROUND_UP(inode->tail, width) + (number + 1) * width - sizeof(field), err))
		return false;
	*block = LE_GET(field);
	return true;
}

static bool read_chunks(const struct erofs *erofs, const struct inode *inode, char *data, size_t size, uint64_t offset,
			struct error *err)
{
	uint64_t chunk_size = erofs->block_size << (inode->block & EROFS_CHUNK_EXTRA_BITS), block = 0;

	for (size_t step; size; data += step, offset += step, size -= step) {
		step = MIN(size, chunk_size - offset % chunk_size);
		if (!find_chunk(erofs, inode, offset / chunk_size, &block, err))
			return false;
		if (block == EROFS_CHUNK_HOLE)
			memset(data, 0, step);
		else if (!ranged_read(erofs->image, data, step, block * erofs->block_size + offset % chunk_size, err))
			return false;
	}
	return true;
}

/* Stops once `out` is full, and returns how much it holds. */
static size_t decompress_start(enum compression_kind kind, const char *data, size_t size, char *out, size_t capacity)
{
	if (kind == COMPRESSION_LZ4) {
		/* liblz4 takes a match at distance 0, which would give whatever the memory held before. */
		memset(out, 0, capacity);
		int made = LZ4_decompress_safe_partial(data, out, (int)size, (int)capacity, (int)capacity);

		return (size_t)MAX(made, 0);
	}
	ZSTD_DCtx *state = memory_checked(ZSTD_createDCtx());
	ZSTD_inBuffer from = { data, size, 0 };
	ZSTD_outBuffer to = { out, capacity, 0 };

	ZSTD_DCtx_setParameter(state, ZSTD_d_windowLogMax, WINDOW_BITS_MAX);
	if (ZSTD_isError(ZSTD_decompressStream(state, &to, &from)))
		to.pos = 0;
	ZSTD_freeDCtx(state);
	return to.pos;
}

static bool refuse_codec(unsigned codec, struct error *err)
{
	if (codec != EROFS_CODEC_LZMA && codec != EROFS_CODEC_DEFLATE)
		return erofs_damaged(err, "a file names an unknown codec");
	error_set(err, "this version reads EROFS that is compressed with lz4 or zstd, not with %s",
		  codec == EROFS_CODEC_LZMA ? "lzma" : "deflate");
	return error_hint(err, "mount it, or unpack it with `fsck.erofs --extract=DIR`");
}

static bool decompress_extent(const struct erofs *erofs, const struct extent *extent, char *out, struct error *err)
{
	enum compression_kind kind = extent->codec == EROFS_CODEC_LZ4 ? COMPRESSION_LZ4 : COMPRESSION_ZSTD;
	size_t size = extent->end - extent->start, padding = 0, made = 0;
	AUTO_FREE char *stored = memory_resize(NULL, extent->stored, 1);

	if (extent->codec != EROFS_CODEC_LZ4 && extent->codec != EROFS_CODEC_ZSTD)
		return refuse_codec(extent->codec, err);
	if (!ranged_read(erofs->image, stored, extent->stored, extent->position, err))
		return false;
	while (padding < extent->stored && !stored[padding])
		padding++;
	if (extent->partial)
		made = decompress_start(kind, stored + padding, extent->stored - padding, out, size);
	else if (!decompress_block(kind, stored + padding, extent->stored - padding, out, size, &made, err))
		made = 0;
	return made == size || erofs_damaged(err, "a cluster does not decompress to its size");
}

/* Extents that start at one place may still ask different things of it. Both sizes are below 1 << 24. */
static uint64_t form_of(const struct extent *extent)
{
	return (extent->end - extent->start) | (uint64_t)extent->stored << 24 | (uint64_t)extent->codec << 48 |
	       (uint64_t)extent->partial << 56;
}

/* A reader that takes a whole extent will not come back for more of it. */
static bool read_decompressed(const struct erofs *erofs, const struct extent *extent, char *data, size_t size,
			      size_t skip, struct error *err)
{
	size_t length = extent->end - extent->start;
	struct cache_key key = { extent->position, form_of(extent) };
	AUTO(cache_entry) *block = cache_entry_find(erofs->filesystem.blocks, key);

	if (!block && size == length)
		return decompress_extent(erofs, extent, data, err);
	if (!block) {
		block = cache_entry_new(erofs->filesystem.blocks, key, length);
		if (!decompress_extent(erofs, extent, (char *)block->data, err))
			return false;
		cache_entries_publish(&block, 1, LRU_BLOCKS);
	}
	memcpy(data, block->data + skip, size);
	return true;
}

static bool read_packed_inode(const struct erofs *erofs, const struct inode *file, struct inode *packed,
			      struct error *err)
{
	if (!erofs->packed_nid)
		return erofs_damaged(err, "a file has a fragment, but there is no packed inode");
	if (!erofs_read_inode(erofs, erofs->packed_nid, packed, err))
		return false;
	return packed->tail != file->tail || erofs_damaged(err, "the packed inode is a fragment of itself");
}

static bool read_fragment(const struct erofs *erofs, const struct inode *file, char *data, size_t size, uint64_t offset,
			  struct error *err)
{
	struct inode packed = { 0 };

	return read_packed_inode(erofs, file, &packed, err) &&
	       erofs_read_content(erofs, &packed, data, size, offset, err);
}

static bool read_extent(const struct index_reader *index, const struct extent *extent, char *data, size_t size,
			uint64_t skip, struct error *err)
{
	struct runs plain = { extent->position + extent->rotation, extent->stored - extent->rotation,
			      extent->position };

	if (extent->kind == EXTENT_FRAGMENT)
		return read_fragment(index->erofs, index->inode, data, size, extent->position + skip, err);
	if (extent->kind == EXTENT_COMPRESSED)
		return read_decompressed(index->erofs, extent, data, size, skip, err);
	return read_runs(index->erofs->image, plain, data, size, skip, err);
}

static bool read_extents(const struct erofs *erofs, const struct inode *inode, char *data, size_t size, uint64_t offset,
			 struct error *err)
{
	struct index_reader index;
	struct extent extent;

	if (!index_open(&index, erofs, inode, err))
		return false;
	for (size_t step; size; data += step, offset += step, size -= step) {
		if (!index_find(&index, offset, &extent, err))
			return false;
		step = MIN(size, extent.end - offset);
		if (!read_extent(&index, &extent, data, step, offset - extent.start, err))
			return false;
	}
	return true;
}

bool erofs_read_content(const struct erofs *erofs, const struct inode *inode, char *data, size_t size, uint64_t offset,
			struct error *err)
{
	if (offset > inode->size || size > inode->size - offset)
		return erofs_damaged(err, "a read passes the end of a file");
	if (!size)
		return true;
	if (is_flat(inode))
		return read_runs(erofs->image, (struct runs){ inode->blocks, inode->blocks_size, inode->tail }, data,
				 size, offset, err);
	if (is_compressed(inode))
		return read_extents(erofs, inode, data, size, offset, err);
	if (inode->layout == EROFS_LAYOUT_CHUNKS)
		return read_chunks(erofs, inode, data, size, offset, err);
	return erofs_damaged(err, "a file's layout is of an unknown kind");
}

bool erofs_locate_content(const struct erofs *erofs, const struct inode *inode, uint64_t offset, uint64_t size,
			  uint64_t *start, uint64_t *length, struct error *err)
{
	struct index_reader index;
	struct extent first, last;
	struct inode packed = { 0 };

	*start = *length = 0;
	if (is_flat(inode) && offset < inode->blocks_size) {
		*start = inode->blocks + offset;
		*length = MIN(size, inode->blocks_size - offset);
	}
	if (!is_compressed(inode) || !size || offset > inode->size || size > inode->size - offset)
		return true;
	if (!index_open(&index, erofs, inode, err) || !index_find(&index, offset, &first, err) ||
	    !index_find(&index, offset + size - 1, &last, err))
		return false;
	if (first.kind == EXTENT_FRAGMENT)
		return read_packed_inode(erofs, inode, &packed, err) &&
		       erofs_locate_content(erofs, &packed, first.position + offset - first.start, size, start, length,
					    err);
	if (last.kind == EXTENT_FRAGMENT || last.position < first.position)
		last = first;
	*start = first.position;
	*length = last.position + last.stored - first.position;
	return true;
}

/* A fault in the index is left for the file's reader to meet, so that the file can still be listed. */
uint64_t erofs_content_position(const struct erofs *erofs, const struct inode *inode)
{
	struct index_reader index;
	struct extent extent;
	struct error ignored;
	uint64_t block = 0;

	if (!inode->size || is_flat(inode))
		return inode->blocks_size ? inode->blocks : inode->tail;
	if (is_compressed(inode) && index_open(&index, erofs, inode, &ignored) &&
	    index_find(&index, 0, &extent, &ignored))
		return extent.position;
	if (inode->layout == EROFS_LAYOUT_CHUNKS && find_chunk(erofs, inode, 0, &block, &ignored))
		return block * erofs->block_size;
	return inode->tail;
}
