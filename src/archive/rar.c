#include "rar.h"

#include <assert.h>
#include <string.h>
#include <zlib.h>

#include "databake/base/endian.h"

#define TAIL_SIZE 64
#define STEP (1 * MiB)
#define TYPE_MARK 0x72
#define TYPE_FILE 0x74
#define TYPE_END 0x7b
#define METHOD_STORED 0x30
#define FLAG_NEXT_VOLUME 0x0001 /* of an end block */
#define FLAG_SPLIT_BEFORE 0x0001
#define FLAG_SPLIT_AFTER 0x0002
#define FLAG_ENCRYPTED 0x0004
#define FLAG_LARGE 0x0100
#define FLAG_HAS_DATA 0x8000
#define BLOCK_START_SIZE 7

/* A block of RAR 4. Only a file has all the fields, and only a large one the last. */
struct block {
	le16 header_crc;
	uint8_t type;
	le16 flags, header_size;
	le32 data_size, file_size;
	uint8_t system;
	le32 crc, time;
	uint8_t version, method;
	le16 name_size;
	le32 attributes, data_size_high;
};
static_assert(sizeof(struct block) == 36, "RAR block");

static bool refuse_cut(struct error *err)
{
	return error_of_kind(err, ERROR_DAMAGED, "the RAR archive is cut short, or lacks a volume");
}

/* The end block of a volume that is not the last differs from this one. */
bool rar5_check_end(struct volume *volume, struct error *err)
{
	uint8_t tail[TAIL_SIZE];
	size_t size = MIN(volume->size, sizeof(tail));

	return volume_read_at(volume, tail, size, volume->size - size, err) &&
	       (memmem(tail, size, "\x1d\x77\x56\x51\x03\x05\x04", 7) || refuse_cut(err));
}

/* The last piece of a member that is split over volumes has the CRC of the whole, which *crc carries along. */
static bool check_crc(struct volume *volume, uint64_t offset, uint64_t size, const struct block *block, uLong *crc,
		      struct error *err)
{
	AUTO_FREE uint8_t *piece = memory_resize(NULL, MIN(size, STEP), 1);

	if (!(LE_GET(block->flags) & FLAG_SPLIT_BEFORE))
		*crc = 0;
	for (uint64_t done = 0; done < size; done += STEP) {
		if (!volume_read_at(volume, piece, MIN(size - done, STEP), offset + done, err))
			return false;
		*crc = crc32_z(*crc, piece, MIN(size - done, STEP));
	}
	return LE_GET(block->flags) & FLAG_SPLIT_AFTER || *crc == LE_GET(block->crc) ||
	       error_of_kind(err, ERROR_DAMAGED, "the CRC of a member of the RAR archive does not match");
}

bool rar_check_blocks(struct volume *volume, struct error *err)
{
	bool is_split = false, has_ended = true, has_more = false;
	uLong crc = 0;

	for (uint64_t at = 0; volume->size - at >= BLOCK_START_SIZE;) {
		struct block block = { 0 };

		if (!volume_read_at(volume, &block, MIN(sizeof(block), volume->size - at), at, err))
			return false;
		unsigned flags = LE_GET(block.flags), header_size = LE_GET(block.header_size);
		bool is_file = block.type == TYPE_FILE;
		uint64_t size = is_file || (flags & FLAG_HAS_DATA) ? LE_GET(block.data_size) : 0;

		if (size && (flags & FLAG_LARGE))
			size |= (uint64_t)LE_GET(block.data_size_high) << 32;
		if (header_size < BLOCK_START_SIZE || header_size > volume->size - at ||
		    size > volume->size - at - header_size || has_ended != (block.type == TYPE_MARK) ||
		    (is_file && is_split != ((flags & FLAG_SPLIT_BEFORE) != 0)))
			return refuse_cut(err);
		at += header_size;
		if (is_file && block.method == METHOD_STORED && !(flags & FLAG_ENCRYPTED) &&
		    !check_crc(volume, at, size, &block, &crc, err))
			return false;
		is_split = is_file ? flags & FLAG_SPLIT_AFTER : is_split;
		has_ended = block.type == TYPE_END;
		has_more = flags & FLAG_NEXT_VOLUME;
		at = has_ended ? volume_next_part(volume, at) : at + size;
	}
	return (has_ended && !has_more) || refuse_cut(err);
}
