/* The content of one zip member, checked against the directory. */
#include <string.h>
#include <zlib.h>

#include "libarchive.h"
#include "stream.h"
#include "zip.h"

#define LZMA_DICTIONARY_AT 5

uint16_t zip_hash_name(const char *name, size_t size)
{
	uint16_t hash = 0;

	/* Some tools mend the slashes in the directory alone. */
	for (size_t i = 0; i < size; i++)
		if (name[i] != '/' && name[i] != '\\')
			hash = hash * 31 + (uint8_t)name[i];
	return hash;
}

/* LZMA and PPMd are left to libarchive, which gets the member as a zip of its own. */
struct single_zip_header {
	struct zip_local_header local;
	char name;
	le16 extra_id, extra_size;
	le64 size, packed_size;
};
static_assert(sizeof(struct single_zip_header) == 51, "zip header of one member");

struct single_zip {
	struct reader reader;
	struct peeked start, zip;
	struct reader *packed;
	struct view *view;
	struct libarchive libarchive;
};

static const struct libarchive_format single_zip_format = { "zip", archive_read_support_format_zip_streamable, "C" };

static ssize_t single_zip_read(struct reader *self, void *data, size_t size, struct error *err)
{
	return reader_read(&((struct single_zip *)self)->libarchive.content, data, size, err);
}

static void single_zip_close(struct reader *self)
{
	struct single_zip *single_zip = (struct single_zip *)self;

	libarchive_release(&single_zip->libarchive);
	view_close(single_zip->view);
	reader_close(single_zip->packed);
	free(single_zip);
}

/* An LZMA dictionary is touched only as far as the content is long. PPMd can ask for no more than 256 MiB. */
static bool check_dictionary(const struct zip_place *place, uint64_t size, const struct head *head, struct error *err)
{
	return place->method != ZIP_LZMA || head->size < LZMA_DICTIONARY_AT + 4 ||
	       codec_check_window("LZMA", MIN(le_get(head->bytes + LZMA_DICTIONARY_AT, 4), size), err);
}

static struct reader *single_zip_reader(const struct zip_place *place, uint64_t size, struct reader *packed,
					struct error *err)
{
	struct single_zip_header header = { .local.magic = { 'P', 'K', 3, 4 }, .name = 'x' };
	struct single_zip *single_zip = NEW(struct single_zip);
	AUTO(reader) *reader = &single_zip->reader;

	LE_SET(header.local.flags, place->flags & ZIP_FLAG_LZMA_END_MARK);
	LE_SET(header.local.method, place->method);
	LE_SET(header.local.crc, place->crc);
	LE_SET(header.local.packed_size, UINT32_MAX);
	LE_SET(header.local.size, UINT32_MAX);
	LE_SET(header.local.name_size, sizeof(header.name));
	LE_SET(header.local.extra_size, sizeof(header) - offsetof(struct single_zip_header, extra_id));
	LE_SET(header.extra_id, ZIP_EXTRA_ZIP64);
	LE_SET(header.extra_size, sizeof(header) - offsetof(struct single_zip_header, size));
	LE_SET(header.size, size);
	LE_SET(header.packed_size, place->packed_size);

	single_zip->reader = (struct reader){ single_zip_read, single_zip_close };
	single_zip->packed = packed;
	single_zip->view = stream_view(&single_zip->zip.reader);
	if (!stream_peek(&single_zip->start, packed, err) ||
	    !check_dictionary(place, size, &single_zip->start.head, err))
		return NULL;
	stream_prepend(&single_zip->zip, &header, sizeof(header), &single_zip->start.reader);
	if (!libarchive_open(&single_zip->libarchive, &single_zip_format, single_zip->view, 0, SIZE_UNKNOWN, err) ||
	    !libarchive_next(&single_zip->libarchive, err))
		return NULL;
	return TAKE(reader);
}

bool zip_method_is_known(unsigned method)
{
	return method == ZIP_STORED || method == ZIP_DEFLATE || method == ZIP_DEFLATE64 || method == ZIP_BZIP2 ||
	       method == ZIP_LZMA || method == ZIP_ZSTD || method == ZIP_XZ || method == ZIP_PPMD;
}

/* Takes `packed`. */
static struct reader *unpack(const struct zip_place *place, uint64_t size, struct reader *packed, struct error *err)
{
	switch (place->packed_size ? place->method : ZIP_STORED) {
	case ZIP_STORED:
		return packed;
	case ZIP_DEFLATE:
		return codec_reader(CODEC_DEFLATE, packed);
	case ZIP_DEFLATE64:
		return deflate64_reader(packed);
	case ZIP_BZIP2:
		return codec_reader(CODEC_BZIP2, packed);
	case ZIP_ZSTD:
		return codec_reader(CODEC_ZSTD, packed);
	case ZIP_XZ:
		return codec_reader(CODEC_XZ, packed);
	default:
		return single_zip_reader(place, size, packed, err);
	}
}

struct checked {
	struct reader reader;
	struct reader *content;
	uint64_t left;
	uint32_t crc, expected_crc;
};

/* Checks with the last byte, so that a reader that knows the size and stops there is safe too. */
static ssize_t checked_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct checked *checked = (struct checked *)self;
	uint8_t excess;

	if (!checked->left)
		return 0;
	ssize_t got = reader_read(checked->content, data, MIN(size, checked->left), err);
	if (got < 0)
		return -1;
	checked->crc = crc32_z(checked->crc, data, got);
	checked->left -= got;
	if (got && checked->left)
		return got;
	ssize_t more = checked->left ? 0 : reader_read(checked->content, &excess, 1, err);
	if (more < 0)
		return -1;
	if (!more && !checked->left && checked->crc == checked->expected_crc)
		return got;
	error_of_kind(err, ERROR_DAMAGED, "the zip member is damaged: its %s does not match",
		      more || checked->left ? "size" : "CRC");
	error_hint(err, "download or make the archive again");
	return -1;
}

static void checked_close(struct reader *self)
{
	reader_close(((struct checked *)self)->content);
	free(self);
}

static bool find_content(struct volume *volume, const struct zip_place *place, uint64_t *start, struct error *err)
{
	struct zip_local_header header;

	if (!volume_read_at(volume, &header, sizeof(header), place->header, err))
		return false;
	if (memcmp(header.magic, "PK\3\4", 4))
		return error_of_kind(err, ERROR_DAMAGED, "the zip member is damaged: its header is missing");
	size_t name_size = LE_GET(header.name_size);
	AUTO_FREE char *name = memory_zeroed(name_size + 1, 1);

	*start = place->header + sizeof(header) + name_size + LE_GET(header.extra_size);
	if (!volume_read_at(volume, name, name_size, place->header + sizeof(header), err))
		return false;
	return zip_hash_name(name, name_size) == place->name_hash ||
	       error_of_kind(err, ERROR_DAMAGED, "the zip member is damaged: its header calls it %s", name);
}

bool zip_member_is_seekable(struct source *self, const struct entry *entry)
{
	(void)self;
	return ((const struct zip_place *)entry->detail)->method == ZIP_STORED;
}

static struct reader *open_member(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				  struct error *err)
{
	struct volume *volume = (struct volume *)self;
	const struct zip_place *place = entry->detail;
	uint64_t start = 0;

	length = MIN(length, entry->size - offset);
	if (!find_content(volume, place, &start, err))
		return NULL;
	if (place->method == ZIP_STORED && length < entry->size)
		return volume_read(volume, start + offset, length, err);

	struct reader *packed = volume_read(volume, start, place->packed_size, err);
	struct reader *content = packed ? unpack(place, entry->size, packed, err) : NULL;
	if (!content)
		return NULL;
	struct checked *checked = NEW(struct checked);
	*checked = (struct checked){ { checked_read, checked_close }, content, entry->size, 0, place->crc };
	return length < entry->size ? reader_of_range(&checked->reader, offset, length) : &checked->reader;
}

const struct source_ops zip_member_ops = { .open = open_member, .close = volume_close };
