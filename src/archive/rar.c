#include "rar.h"

#include <assert.h>
#include <string.h>
#include <zlib.h>

#include "databake/base/endian.h"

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

bool rar_refuse_cut(struct error *err)
{
	return error_of_kind(err, ERROR_DAMAGED, "the RAR archive is cut short, or lacks a volume");
}

bool rar_check_crc(struct volume *volume, struct rar_piece piece, uint32_t *crc, struct error *err)
{
	AUTO_FREE uint8_t *bytes = memory_resize(NULL, MIN(piece.size, STEP), 1);

	if (!piece.is_continued)
		*crc = 0;
	for (uint64_t done = 0; done < piece.size; done += STEP) {
		if (!volume_read_at(volume, bytes, MIN(piece.size - done, STEP), piece.offset + done, err))
			return false;
		*crc = (uint32_t)crc32_z(*crc, bytes, MIN(piece.size - done, STEP));
	}
	return piece.goes_on || *crc == piece.crc ||
	       error_of_kind(err, ERROR_DAMAGED, "the CRC of a member of the RAR archive does not match");
}

bool rar_check_blocks(struct volume *volume, struct error *err)
{
	bool is_split = false, has_ended = true, has_more = false;
	uint32_t crc = 0;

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
			return rar_refuse_cut(err);
		at += header_size;
		if (is_file && block.method == METHOD_STORED && !(flags & FLAG_ENCRYPTED) &&
		    !rar_check_crc(
			    volume,
			    (struct rar_piece){ at, size, LE_GET(block.crc), is_split, flags & FLAG_SPLIT_AFTER }, &crc,
			    err))
			return false;
		is_split = is_file ? flags & FLAG_SPLIT_AFTER : is_split;
		has_ended = block.type == TYPE_END;
		has_more = flags & FLAG_NEXT_VOLUME;
		at = has_ended ? volume_next_part(volume, at) : at + size;
	}
	return (has_ended && !has_more) || rar_refuse_cut(err);
}
