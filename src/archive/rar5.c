#include "databake/base/endian.h"
#include "libarchive.h"
#include "rar.h"

#define SIGNATURE "Rar!\x1a\x07\x01"
/* A block starts with a CRC and the size of its header, which takes up to three bytes. */
#define START_SIZE 7
#define CRC_SIZE 4

enum {
	TYPE_FILE = 2,
	TYPE_ENCRYPTION = 4,
	TYPE_END
};
enum {
	HAS_EXTRA = 1,
	HAS_DATA = 2,
	IS_CONTINUED = 8,
	GOES_ON = 16
};
enum {
	FILE_HAS_TIME = 2,
	FILE_HAS_CRC = 4
};
enum {
	EXTRA_ENCRYPTION = 1,
	EXTRA_LINK = 5
};
#define LINK_IS_COPY 5
#define METHOD_MASK 0x380
#define END_HAS_MORE 1

/* Past its end, every field is 0. */
struct fields {
	const uint8_t *at, *end;
};

static uint64_t take_number(struct fields *fields)
{
	uint64_t number = 0;

	for (unsigned shift = 0; fields->at < fields->end && shift < 64; shift += 7) {
		number |= (uint64_t)(*fields->at & 0x7f) << shift;
		if (!(*fields->at++ & 0x80))
			break;
	}
	return number;
}

static struct fields take_bytes(struct fields *fields, uint64_t size)
{
	const uint8_t *start = fields->at;

	fields->at += MIN(size, (uint64_t)(fields->end - start));
	return (struct fields){ start, fields->at };
}

/* libarchive 3.6 gives the ciphertext of an encrypted member, and an empty file for a copy. */
static bool check_extra(struct fields extra, struct error *err)
{
	while (extra.at < extra.end) {
		struct fields record = take_bytes(&extra, take_number(&extra));
		uint64_t type = take_number(&record);

		if (type == EXTRA_ENCRYPTION)
			return refuse_encrypted(err);
		if (type == EXTRA_LINK && take_number(&record) == LINK_IS_COPY)
			return error_set(err, "the RAR archive stores identical files as references") ||
			       error_hint(err, "unpack it with `unrar x` and bake the directory");
	}
	return true;
}

static bool check_file(struct volume *volume, struct fields fields, struct rar_piece piece, uint32_t *crc,
		       struct error *err)
{
	uint64_t flags = take_number(&fields);

	take_number(&fields); /* its size */
	take_number(&fields); /* its attributes */
	take_bytes(&fields, flags & FILE_HAS_TIME ? sizeof(le32) : 0);
	struct fields stated = take_bytes(&fields, flags & FILE_HAS_CRC ? CRC_SIZE : 0);

	if (stated.end - stated.at < CRC_SIZE || take_number(&fields) & METHOD_MASK || !piece.size)
		return true;
	piece.crc = (uint32_t)le_get(stated.at, CRC_SIZE);
	return rar_check_crc(volume, piece, crc, err);
}

/* Moves *at past the header, and points `fields` at what follows its size. */
static bool read_header(struct volume *volume, uint64_t *at, struct buffer *header, struct fields *fields,
			struct error *err)
{
	uint8_t start[START_SIZE];
	struct fields first = { start + CRC_SIZE, start + sizeof(start) };

	if (volume->size - *at < sizeof(start))
		return rar_refuse_cut(err);
	if (!volume_read_at(volume, start, sizeof(start), *at, err))
		return false;
	uint64_t size = take_number(&first), offset = *at + (uint64_t)(first.at - start);

	if (!size || size > volume->size - offset)
		return rar_refuse_cut(err);
	buffer_truncate(header, 0);
	uint8_t *bytes = (uint8_t *)buffer_extend(header, size);

	*fields = (struct fields){ bytes, bytes + size };
	*at = offset + size;
	return volume_read_at(volume, bytes, size, offset, err);
}

bool rar5_check_blocks(struct volume *volume, struct error *err)
{
	SCOPED(buffer) header = { 0 };
	struct fields fields = { 0 };
	uint32_t crc = 0;

	for (uint64_t at = MIN(sizeof(SIGNATURE), volume->size); read_header(volume, &at, &header, &fields, err);) {
		uint64_t type = take_number(&fields), flags = take_number(&fields);
		uint64_t extra = flags & HAS_EXTRA ? take_number(&fields) : 0;
		struct rar_piece piece = { at, flags & HAS_DATA ? take_number(&fields) : 0, 0, flags & IS_CONTINUED,
					   flags & GOES_ON };

		if (type == TYPE_ENCRYPTION)
			return refuse_encrypted(err);
		if (piece.size > volume->size - at || extra > (uint64_t)(fields.end - fields.at))
			return rar_refuse_cut(err);
		if (type == TYPE_FILE && (!check_extra((struct fields){ fields.end - extra, fields.end }, err) ||
					  !check_file(volume, fields, piece, &crc, err)))
			return false;
		at += piece.size;
		if (type != TYPE_END)
			continue;
		at = volume_next_part(volume, at);
		if (at == volume->size)
			return !(take_number(&fields) & END_HAS_MORE) || rar_refuse_cut(err);
		at = MIN(at + sizeof(SIGNATURE), volume->size);
	}
	return false;
}
