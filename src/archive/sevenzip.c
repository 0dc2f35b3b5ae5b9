/* 7z. Its members share compressed blocks, so they are read in one pass. */
#include <assert.h>

#include "databake/base/endian.h"
#include "libarchive.h"

struct start_header {
	uint8_t magic[6], version[2];
	le32 crc;
	le64 index_offset, index_size; /* the offset counts from the end of this header */
	le32 index_crc;
};
static_assert(sizeof(struct start_header) == 32, "7z start header");

static const struct libarchive_format sevenzip_format = { "7z", archive_read_support_format_7zip, "C.UTF-8" };

/* libarchive fails too when the index lies past the end, but gives no reason. */
static bool check_length(struct volume *volume, struct error *err)
{
	struct start_header header;

	if (!volume_read_at(volume, &header, sizeof(header), 0, err))
		return false;
	uint64_t space = volume->size - sizeof(header), offset = LE_GET(header.index_offset);
	return (offset <= space && LE_GET(header.index_size) <= space - offset) ||
	       error_of_kind(err, ERROR_DAMAGED, "the 7z archive is cut short");
}

bool sevenzip_walk(struct walk *walk, struct volume *volume, struct error *err)
{
	AUTO(view) *view = volume_view(volume);
	SCOPED(libarchive) libarchive = { 0 };

	if (!check_length(volume, err) || !libarchive_open(&libarchive, &sevenzip_format, view, 0, volume->size, err))
		return false;
	while (libarchive_next(&libarchive, err)) {
		if (!libarchive.entry)
			return true;
		if (!libarchive_visit(&libarchive, walk, NULL, err))
			return false;
	}
	return false;
}
