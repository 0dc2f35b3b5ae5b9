/* 7z, RAR and the other formats that libarchive reads for us, in one pass: members may share compressed blocks. */
#include <string.h>

#include "kind.h"
#include "libarchive.h"
#include "rar.h"
#include "sevenzip.h"

#define MAGIC_SIZE 6

static const struct {
	struct libarchive_format format;
	bool (*check_before)(struct volume *volume, struct error *err);
	bool (*check_after)(struct volume *volume, struct error *err);
} formats[] = {
	[KIND_7Z] = { { "7z", archive_read_support_format_7zip, "C.UTF-8" }, sevenzip_check },
	[KIND_RAR] = { { "RAR", archive_read_support_format_rar, "C.UTF-8" }, NULL, rar_check_blocks },
	[KIND_RAR5] = { { "RAR", archive_read_support_format_rar5, "C.UTF-8" }, rar5_check_blocks },
	[KIND_CPIO] = { { "cpio", archive_read_support_format_cpio, "C" } },
	[KIND_CAB] = { { "CAB", archive_read_support_format_cab, "C.UTF-8" } },
	[KIND_XAR] = { { "xar", archive_read_support_format_xar, "C.UTF-8" } },
};

/* Moves *offset to where libarchive has found the end. */
static bool walk_from(struct walk *walk, struct volume *volume, enum kind kind, uint64_t *offset, struct error *err)
{
	AUTO(view) *view = volume_view(volume);
	SCOPED(libarchive) libarchive = { 0 };

	if (!libarchive_open(&libarchive, &formats[kind].format, view, *offset, *offset ? SIZE_UNKNOWN : volume->size,
			     err))
		return false;
	while (libarchive_next(&libarchive, err)) {
		if (!libarchive.entry) {
			*offset = MAX(libarchive_position(&libarchive), *offset + 1);
			return true;
		}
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

/* libarchive would read the first of them, and say nothing of the others. */
static bool check_is_one(struct volume *volume, struct error *err)
{
	uint64_t second = volume_next_part(volume, 1);
	uint8_t magics[2][MAGIC_SIZE];

	if (volume->size - second < MAGIC_SIZE)
		return true;
	if (!volume_read_at(volume, magics[0], MAGIC_SIZE, 0, err) ||
	    !volume_read_at(volume, magics[1], MAGIC_SIZE, second, err))
		return false;
	return memcmp(magics[0], magics[1], MAGIC_SIZE) != 0 ||
	       error_set(err, "these are whole archives, but they are named like the parts of one") ||
	       error_hint(err, "give each a name that ends as its format's do, such as 1.7z");
}

bool one_pass_walk(struct walk *walk, struct volume *volume, enum kind kind, struct error *err)
{
	bool goes_on = kind == KIND_RAR || kind == KIND_RAR5 || kind == KIND_CPIO;
	uint64_t offset = 0;

	if (!goes_on && !check_is_one(volume, err))
		return false;
	if (formats[kind].check_before && !formats[kind].check_before(volume, err))
		return false;
	/* libarchive stops after a RAR volume that ends between two members, so it is started again at the next. */
	do {
		if (!walk_from(walk, volume, kind, &offset, err))
			return false;
		offset = goes_on ? volume_next_part(volume, offset) : volume->size;
	} while (offset < volume->size);
	return !formats[kind].check_after || formats[kind].check_after(volume, err);
}
