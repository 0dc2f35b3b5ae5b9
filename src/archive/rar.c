#include "rar.h"

#include <assert.h>
#include <string.h>
#include <zlib.h>

#include "databake/base/endian.h"

#define TAIL_SIZE 64
#define STEP (1 * MiB)
#define TYPE_FILE 0x74
#define TYPE_END 0x7b
#define METHOD_STORED 0x30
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

/* These are the end blocks of versions 4 and 5. */
bool rar_check_end(struct volume *volume, struct error *err)
{
	uint8_t tail[TAIL_SIZE];
	size_t size = MIN(volume->size, sizeof(tail));

	return volume_read_at(volume, tail, size, volume->size - size, err) &&
	       (memmem(tail, size, "\x7b\x00\x40\x07\x00", 5) ||
		memmem(tail, size, "\x1d\x77\x56\x51\x03\x05\x04", 7) ||
		error_of_kind(err, ERROR_DAMAGED, "the RAR archive is cut short: it has no end block"));
}

static bool check_crc(struct volume *volume, uint64_t offset, uint64_t size, uint32_t expected, struct error *err)
{
	AUTO_FREE uint8_t *piece = memory_resize(NULL, MIN(size, STEP), 1);
	uLong crc = 0;

	for (uint64_t done = 0; done < size; done += STEP) {
		if (!volume_read_at(volume, piece, MIN(size - done, STEP), offset + done, err))
			return false;
		crc = crc32_z(crc, piece, MIN(size - done, STEP));
	}
	return crc == expected ||
	       error_of_kind(err, ERROR_DAMAGED, "the CRC of a member of the RAR archive does not match");
}

bool rar_check_stored(struct volume *volume, struct error *err)
{
	for (uint64_t at = 0; volume->size - at >= sizeof(struct block);) {
		struct block block;

		if (!volume_read_at(volume, &block, sizeof(block), at, err))
			return false;
		unsigned flags = LE_GET(block.flags), header_size = LE_GET(block.header_size);
		bool is_file = block.type == TYPE_FILE;
		uint64_t size = is_file || (flags & FLAG_HAS_DATA) ? LE_GET(block.data_size) : 0;

		if (size && (flags & FLAG_LARGE))
			size |= (uint64_t)LE_GET(block.data_size_high) << 32;
		if (block.type == TYPE_END)
			break;
		if (header_size < BLOCK_START_SIZE || header_size > volume->size - at ||
		    size > volume->size - at - header_size)
			return error_of_kind(err, ERROR_DAMAGED, "the RAR archive has a damaged header");
		at += header_size;
		if (is_file && size && block.method == METHOD_STORED && !(flags & FLAG_ENCRYPTED) &&
		    !check_crc(volume, at, size, LE_GET(block.crc), err))
			return false;
		at += size;
	}
	return rar_check_end(volume, err);
}
