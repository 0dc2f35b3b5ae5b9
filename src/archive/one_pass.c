/* 7z, RAR and the other formats that libarchive reads for us, in one pass: members may share compressed blocks. */
#include "kind.h"
#include "libarchive.h"
#include "rar.h"
#include "sevenzip.h"

static const struct {
	struct libarchive_format format;
	bool (*check_before)(struct volume *volume, struct error *err);
	bool (*check_after)(struct volume *volume, struct error *err);
} formats[] = {
	[KIND_7Z] = { { "7z", archive_read_support_format_7zip, "C.UTF-8" }, sevenzip_check },
	[KIND_RAR] = { { "RAR", archive_read_support_format_rar, "C.UTF-8" }, NULL, rar_check_blocks },
	[KIND_RAR5] = { { "RAR", archive_read_support_format_rar5, "C.UTF-8" }, NULL, rar5_check_end },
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

bool one_pass_walk(struct walk *walk, struct volume *volume, enum kind kind, struct error *err)
{
	uint64_t offset = 0;

	if (formats[kind].check_before && !formats[kind].check_before(volume, err))
		return false;
	/* libarchive stops after a RAR volume that ends between two members, so it is started again at the next. */
	do {
		if (!walk_from(walk, volume, kind, &offset, err))
			return false;
		offset = name_is_rar_volume(walk->name) ? volume_next_part(volume, offset) : volume->size;
	} while (offset < volume->size);
	return !formats[kind].check_after || formats[kind].check_after(volume, err);
}
