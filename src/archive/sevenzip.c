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

static const struct library_format sevenzip_format = { "7z", archive_read_support_format_7zip, "C.UTF-8" };

/* libarchive fails too when the index lies past the end, but gives no reason. */
static bool check_length(struct volume *volume, struct error *err)
{
	struct start_header header;

	if (!volume_read_at(volume, &header, sizeof(header), 0, err))
		return false;
	uint64_t room = volume->size - sizeof(header), offset = LE_GET(header.index_offset);
	return (offset <= room && LE_GET(header.index_size) <= room - offset) ||
	       error_of_kind(err, ERROR_DAMAGED, "the 7z archive is cut short");
}

bool sevenzip_walk(struct walk *walk, struct volume *volume, struct error *err)
{
	AUTO(view) *view = volume_view(volume);
	SCOPED(library) library = { 0 };

	if (!check_length(volume, err) || !library_open(&library, &sevenzip_format, view, 0, volume->size, err))
		return false;
	while (library_next(&library, err)) {
		if (!library.entry)
			return true;
		if (!library_visit(&library, walk, NULL, err))
			return false;
	}
	return false;
}
