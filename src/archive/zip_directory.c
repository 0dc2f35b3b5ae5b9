#include <string.h>
#include <zlib.h>

#include "libarchive.h"
#include "zip.h"

#define COMMENT_LIMIT 65535
#define EXTRA_UNICODE_PATH 0x7075
#define HOST_UNIX 3
#define HOST_MACOS 19
#define DOS_DIR 0x10
#define WRAP (4 * GiB)

struct end_record {
	uint8_t magic[4];
	le16 disk, directory_disk, disk_count, count;
	le32 directory_size, directory_start;
	le16 comment_size;
};
static_assert(sizeof(struct end_record) == 22, "zip end record");

struct wide_locator {
	uint8_t magic[4];
	le32 disk;
	le64 offset;
	le32 disks;
};
static_assert(sizeof(struct wide_locator) == 20, "Zip64 locator");

struct wide_end_record {
	uint8_t magic[4];
	le64 record_size;
	le16 made_by, needed_version;
	le32 disk, directory_disk;
	le64 disk_count, count, directory_size, directory_start;
};
static_assert(sizeof(struct wide_end_record) == 56, "Zip64 end record");

struct central_header {
	uint8_t magic[4];
	uint8_t made_by_version, host;
	le16 needed_version, flags, method, time, date;
	le32 crc, packed_size, size;
	le16 name_size, extra_size, comment_size, disk, internal_attributes;
	le16 dos_attributes, unix_mode;
	le32 header;
};
static_assert(sizeof(struct central_header) == 46, "zip central header");

static bool damaged(struct error *err, const char *fault)
{
	return error_of_kind(err, ERROR_DAMAGED, "the zip archive is damaged: %s", fault);
}

static uint64_t start_of_volume(const struct zip_directory *directory, uint64_t number)
{
	uint64_t start = 0;

	for (size_t i = 0; directory->volumes > 1 && i < MIN(number, directory->volumes); i++)
		start += directory->volume->parts[i].size;
	return start;
}

static bool check_volumes(const struct zip_directory *directory, struct error *err)
{
	if (directory->volumes <= 1 || directory->volumes == directory->volume->part_count)
		return true;
	error_set(err, "it is a spanned zip of %ju volumes, of which %zu can be read at any offset",
		  (uintmax_t)directory->volumes, directory->volume->part_count);
	return error_hint(
		err, "name them all, from NAME.z01 to NAME.zip, or join them with `zip -s 0 NAME.zip --out whole.zip`");
}

/* A comment may hold what looks like an end record, so one that ends the file is better than a later one. */
static bool find_end(struct volume *volume, struct end_record *end, uint64_t *offset, struct error *err)
{
	size_t size = MIN(volume->size, COMMENT_LIMIT + sizeof(*end));
	AUTO_FREE uint8_t *tail = memory_zeroed(size + 1, 1);
	bool found = false;

	if (!volume_read_at(volume, tail, size, volume->size - size, err))
		return false;
	for (size_t back = sizeof(*end); back <= size; back++) {
		const struct end_record *record = (const struct end_record *)(tail + size - back);
		size_t length = sizeof(*end) + LE_GET(record->comment_size);

		if (memcmp(record->magic, "PK\5\6", 4) || length > back || (found && length < back))
			continue;
		*end = *record;
		*offset = volume->size - back;
		found = true;
		if (length == back)
			break;
	}
	return found ||
	       error_of_kind(err, ERROR_DAMAGED, "the zip archive is cut short: it has no directory at its end");
}

/* Takes the Zip64 records if there are any, and moves *end back to their start. */
static bool read_wide_end(struct zip_directory *directory, uint64_t *end, struct error *err)
{
	struct wide_locator locator;
	struct wide_end_record record;

	if (*end < sizeof(locator) + sizeof(record))
		return true;
	if (!volume_read_at(directory->volume, &locator, sizeof(locator), *end - sizeof(locator), err))
		return false;
	if (memcmp(locator.magic, "PK\6\7", 4))
		return true;
	directory->volumes = LE_GET(locator.disks);
	if (!check_volumes(directory, err))
		return false;
	/* The stated offset is wrong when a program comes before the zip. */
	uint64_t usual = *end - sizeof(locator) - sizeof(record);
	uint64_t places[] = { usual, MIN(usual, LE_GET(locator.offset)) };
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		if (!volume_read_at(directory->volume, &record, sizeof(record), places[i], err))
			return false;
		if (memcmp(record.magic, "PK\6\6", 4))
			continue;
		directory->start = LE_GET(record.directory_start);
		directory->size = LE_GET(record.directory_size);
		directory->count = LE_GET(record.count);
		directory->start_volume = LE_GET(record.directory_disk);
		directory->wide = true;
		*end = places[i];
		return true;
	}
	return damaged(err, "its Zip64 record is missing");
}

bool zip_directory_find(struct zip_directory *directory, struct volume *volume, struct error *err)
{
	struct end_record record = { 0 };
	uint64_t end = 0;
	uint8_t magic[4];

	if (!find_end(volume, &record, &end, err))
		return false;
	*directory = (struct zip_directory){ .volume = volume,
					     .start = LE_GET(record.directory_start),
					     .size = LE_GET(record.directory_size),
					     .count = LE_GET(record.count),
					     .volumes = LE_GET(record.disk) + 1,
					     .start_volume = LE_GET(record.directory_disk) };
	if (!read_wide_end(directory, &end, err) || !volume_read_at(volume, magic, sizeof(magic), 0, err))
		return false;
	if (!check_volumes(directory, err))
		return false;
	directory->start = MIN(directory->start, INT64_MAX) + start_of_volume(directory, directory->start_volume);
	if (directory->size > end || directory->start > end - directory->size)
		return damaged(err, "bytes are missing before its directory");
	directory->bias = end - directory->size - directory->start;
	directory->start += directory->bias;
	if (!directory->bias || memcmp(magic, "PK", 2))
		return true;
	directory->wraps = !directory->wide && directory->volumes == 1 && directory->bias % WRAP == 0;
	directory->bias = 0;
	/* Zips that were joined end to end, or the start of one that was cut just after a zip stored inside it. */
	return directory->wraps || damaged(err, "its directory does not cover all of it");
}

static void read_wide_fields(struct zip_record *record, const uint8_t *data, size_t size)
{
	uint64_t *fields[] = { &record->size, &record->place.packed_size, &record->place.header };

	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		if (*fields[i] != UINT32_MAX || size < 8)
			continue;
		*fields[i] = le_get(data, 8);
		data += 8;
		size -= 8;
	}
}

/* `name` may become the UTF-8 one that an extra field gives. */
static void read_extra(struct zip_record *record, struct buffer *name, const uint8_t *extra, size_t left)
{
	while (left >= 4 && le_get(extra + 2, 2) <= left - 4) {
		size_t id = le_get(extra, 2), size = le_get(extra + 2, 2);
		const uint8_t *data = extra + 4;

		if (id == ZIP_EXTRA_ZIP64)
			read_wide_fields(record, data, size);
		/* The field has the CRC of the name that it stands for, so that it lapses when that is changed. */
		if (id == EXTRA_UNICODE_PATH && size > 5 && data[0] == 1 &&
		    le_get(data + 1, 4) == crc32(0, (const uint8_t *)buffer_text(name), name->size)) {
			buffer_truncate(name, 0);
			buffer_add(name, data + 5, size - 5);
			record->utf8 = true;
		}
		extra += 4 + size;
		left -= 4 + size;
	}
}

static bool read_field(struct reader *input, struct buffer *field, size_t size, struct error *err)
{
	buffer_truncate(field, 0);
	return !size || reader_exactly(input, buffer_extend(field, size), size, err);
}

struct record_reader {
	struct reader *input;
	uint64_t left;
	struct buffer name, extra;
};

/* PKZIP may end the directory with a signature, which says nothing of the members. */
static bool is_signature(const struct central_header *header, uint64_t left)
{
	const uint8_t *bytes = (const uint8_t *)header;

	return !memcmp(bytes, "PK\5\5", 4) && left == 6 + le_get(bytes + 4, 2);
}

static bool read_record(struct record_reader *reader, const struct central_header *header, struct zip_record *record,
			struct error *err)
{
	if (reader->left < sizeof(*header))
		return damaged(err, "its directory ends within a record");
	size_t name_size = LE_GET(header->name_size), extra_size = LE_GET(header->extra_size);
	size_t rest = extra_size + LE_GET(header->comment_size);
	unsigned flags = LE_GET(header->flags), method = LE_GET(header->method);

	if (memcmp(header->magic, "PK\1\2", 4) || sizeof(*header) + name_size + rest > reader->left)
		return damaged(err, "its directory holds a bad record");
	reader->left -= sizeof(*header) + name_size + rest;
	if (!read_field(reader->input, &reader->name, name_size, err) ||
	    !read_field(reader->input, &reader->extra, rest, err))
		return false;
	*record = (struct zip_record){ .place = { .header = LE_GET(header->header),
						  .packed_size = LE_GET(header->packed_size),
						  .crc = LE_GET(header->crc),
						  .name_hash = zip_hash_name(buffer_text(&reader->name), name_size),
						  .method = method,
						  .flags = flags },
				       .size = LE_GET(header->size),
				       .utf8 = flags & ZIP_FLAG_UTF8,
				       .from_unix = header->host == HOST_UNIX || header->host == HOST_MACOS };
	record->mode = record->from_unix ? LE_GET(header->unix_mode) : 0;
	read_extra(record, &reader->name, (const uint8_t *)reader->extra.data, extra_size);
	record->is_dir = !record->size && (LE_GET(header->dos_attributes) & DOS_DIR);
	record->name = buffer_text(&reader->name);
	if (strlen(record->name) != reader->name.size)
		return damaged(err, "a name holds a NUL byte");
	if (flags & ZIP_FLAG_ENCRYPTED)
		return refuse_encrypted(err);
	if (zip_method_is_known(method))
		return true;
	error_set(err, "%s is compressed by zip method %u, which databake does not read", record->name, method);
	return error_hint(err, "unpack the archive with `7z x` and bake the directory");
}

static bool read_records(const struct zip_directory *directory, struct record_reader *reader, zip_record_visitor *visit,
			 void *context, struct error *err)
{
	uint64_t space = directory->start - directory->bias, count = 0, packed = 0, reached = 0;

	for (; reader->left; count++) {
		struct central_header header = { 0 };
		struct zip_record record = { 0 };

		if (!reader_exactly(reader->input, &header, MIN(sizeof(header), reader->left), err))
			return false;
		if (is_signature(&header, reader->left))
			break;
		if (!read_record(reader, &header, &record, err))
			return false;
		struct zip_place *place = &record.place;

		place->header = MIN(place->header, INT64_MAX) + start_of_volume(directory, LE_GET(header.disk));
		/* Such a directory lists the members in their order. */
		if (directory->wraps)
			place->header = reached + (place->header - reached) % WRAP;
		reached = place->header + place->packed_size;
		if (place->header > space || place->packed_size > space - place->header || record.size > INT64_MAX)
			return damaged(err, "a member lies outside it");
		/* A bomb lets many members share the same bytes. */
		packed += sizeof(struct zip_local_header) + place->packed_size;
		if (packed > space)
			return damaged(err, "its members overlap");
		if ((!record.size && place->crc) || (place->method == ZIP_STORED && record.size != place->packed_size))
			return damaged(err, "a member's sizes do not agree");
		place->header += directory->bias;
		if (!visit(context, &record, err))
			return false;
	}
	if (directory->wraps && space - reached >= WRAP) {
		error_set(err, "the zip archive has a member of over 4 GiB, but no Zip64 record to give its size");
		return error_hint(err, "unpack it with `ditto -xk` or `7z x`, and bake the directory");
	}
	/* Without Zip64, writers let the count wrap round or stick at its highest value. */
	if (directory->wide
		    ? count == directory->count
		    : (uint16_t)count == directory->count || (count > UINT16_MAX && directory->count == UINT16_MAX))
		return true;
	return damaged(err, "its directory does not hold as many members as it says");
}

bool zip_directory_read(const struct zip_directory *directory, zip_record_visitor *visit, void *context,
			struct error *err)
{
	AUTO(reader) *input = volume_read(directory->volume, directory->start, directory->size, err);
	struct record_reader reader = { .input = input, .left = directory->size };
	bool ok = input && read_records(directory, &reader, visit, context, err);

	buffer_release(&reader.name);
	buffer_release(&reader.extra);
	return ok;
}
