/* 7z, RAR and the other formats that libarchive reads for us, in one pass: members may share compressed blocks. */
#include <assert.h>
#include <string.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "kind.h"
#include "libarchive.h"
#include "rar.h"

/* As it is stored. That of ten million files takes some 100 MB. */
#define SEVENZIP_INDEX_LIMIT (256 * MiB)

struct start_header {
	uint8_t magic[6], version[2];
	le32 crc;
	le64 index_offset, index_size; /* the offset counts from the end of this header */
	le32 index_crc;
};
static_assert(sizeof(struct start_header) == 32, "7z start header");

/* libarchive fails too when the index lies past the end, but gives no reason. */
static bool check_7z_index(struct volume *volume, struct error *err)
{
	struct start_header header;

	if (!volume_read_at(volume, &header, sizeof(header), 0, err))
		return false;
	uint64_t space = volume->size - sizeof(header), offset = LE_GET(header.index_offset);

	if (offset > space || LE_GET(header.index_size) > space - offset)
		return error_of_kind(err, ERROR_DAMAGED, "the 7z archive is cut short");
	return LE_GET(header.index_size) <= SEVENZIP_INDEX_LIMIT ||
	       error_set(err, "the 7z archive's index is larger than the limit of %s",
			 text_of_size(SEVENZIP_INDEX_LIMIT).text);
}

static const struct {
	struct libarchive_format format;
	bool (*check_before)(struct volume *volume, struct error *err);
	bool (*check_after)(struct volume *volume, struct error *err);
} formats[] = {
	[KIND_7Z] = { { "7z", archive_read_support_format_7zip, "C.UTF-8" }, check_7z_index },
	[KIND_RAR] = { { "RAR", archive_read_support_format_rar, "C.UTF-8" }, NULL, rar_check_stored },
	[KIND_RAR5] = { { "RAR", archive_read_support_format_rar5, "C.UTF-8" }, NULL, rar_check_end },
	[KIND_CPIO] = { { "cpio", archive_read_support_format_cpio, "C" } },
	[KIND_CAB] = { { "CAB", archive_read_support_format_cab, "C.UTF-8" } },
	[KIND_XAR] = { { "xar", archive_read_support_format_xar, "C.UTF-8" } },
};

bool one_pass_walk(struct walk *walk, struct volume *volume, enum kind kind, struct error *err)
{
	AUTO(view) *view = volume_view(volume);
	SCOPED(libarchive) libarchive = { 0 };

	if ((formats[kind].check_before && !formats[kind].check_before(volume, err)) ||
	    !libarchive_open(&libarchive, &formats[kind].format, view, 0, volume->size, err))
		return false;
	while (libarchive_next(&libarchive, err)) {
		if (!libarchive.entry)
			return !formats[kind].check_after || formats[kind].check_after(volume, err);
		/* The earlier names of such a file have passed for empty ones. */
		if (kind == KIND_CPIO && archive_entry_hardlink(libarchive.entry) &&
		    archive_entry_size(libarchive.entry))
			return error_set(err, "the cpio archive has hard links") ||
			       error_hint(err, "unpack it with `cpio -i` and bake the directory");
		if (!libarchive_visit(&libarchive, walk, NULL, err))
			return false;
	}
	return false;
}
