#include "libarchive.h"

#include <string.h>

#include "databake/base/text.h"

/* libarchive's own, for a long name or the pax attributes of a tar member. */
#define EXTENSION_LIMIT 1000000

static bool refuse_header(uint64_t limit, struct error *err)
{
	error_set(err, "a member has a header of more than %s", text_of_size(limit).text);
	return error_hint(err, "if it is no decompression bomb, unpack it with another tool and bake the folder");
}

static ssize_t look(struct library *library, const void **data, struct error *err)
{
	if (!library->header_end || library->offset < library->header_end)
		return library->view->at(library->view, library->offset, data, err);
	refuse_header(library->header_limit, err);
	return -1;
}

static la_ssize_t on_read(struct archive *archive, void *context, const void **data)
{
	struct library *library = context;
	ssize_t got = look(library, data, &library->view_error);

	(void)archive;
	library->view_failed |= got < 0;
	library->view_ended = got == 0;
	library->offset += MAX(got, 0);
	return got < 0 ? ARCHIVE_FATAL : got;
}

static la_int64_t on_skip(struct archive *archive, void *context, la_int64_t count)
{
	struct library *library = context;

	(void)archive;
	if (count < 0 || library->offset + count > INT64_MAX)
		return 0;
	library->offset += count;
	return count;
}

static la_int64_t on_seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
	struct library *library = context;
	uint64_t target = offset + (whence == SEEK_END ? library->size : whence == SEEK_CUR ? library->offset : 0);

	(void)archive;
	if (target > library->size) {
		library->view_ended = true;
		return ARCHIVE_FATAL;
	}
	library->offset = target;
	return (la_int64_t)target;
}

bool refuse_encrypted(struct error *err)
{
	error_set(err, "it is encrypted");
	return error_hint(err, "unpack it with its password and bake the folder; --no-unpack keeps it as a file");
}

static bool fail(struct library *library, struct error *err)
{
	const char *reason = archive_error_string(library->archive);

	if (library->view_failed) {
		*err = library->view_error;
		return false;
	}
	/* The question crashes libarchive until it has recognised the format. */
	if (library->opened && archive_read_has_encrypted_entries(library->archive) > 0)
		return refuse_encrypted(err);
	if (reason && (strstr(reason, "Unsupported filter") || strstr(reason, "Unknown codec"))) {
		error_set(err, "the %s archive uses a method that databake does not read (%s)", library->format,
			  reason);
		return error_hint(err, "unpack it with `7z x` and bake the folder");
	}
	if (reason && (strstr(reason, "header too large") || strstr(reason, "attribute > 1MB")))
		return refuse_header(EXTENSION_LIMIT, err);
	if (library->view_ended)
		return error_of_kind(err, ERROR_DAMAGED, "the %s archive is cut short", library->format);
	return error_of_kind(err, ERROR_DAMAGED, "the %s archive is damaged or of an unknown variant (%s)",
			     library->format, reason ? reason : "no reason given");
}

static bool next_block(struct library *library, struct error *err)
{
	uint64_t size = archive_entry_size(library->entry);
	const void *block = NULL;
	la_int64_t offset = 0;
	/* A bad checksum is only a warning to libarchive. */
	int status = archive_read_data_block(library->archive, &block, &library->block_size, &offset);

	if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
		return fail(library, err);
	library->block = block;
	library->last_block = status == ARCHIVE_EOF;
	if (library->last_block) {
		library->block_size = 0;
		library->block_offset = size;
	} else {
		library->block_offset = library->block_size ? (uint64_t)offset : library->given;
	}
	if (library->block_offset < library->given || library->block_offset > size ||
	    library->block_size > size - library->block_offset ||
	    (library->block_offset > library->given && !library->holes))
		return error_of_kind(err, ERROR_DAMAGED, "its content does not match its stated size");
	return true;
}

static ssize_t content_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct library *library = (struct library *)self;

	while (library->given == library->block_offset + library->block_size) {
		if (library->last_block)
			return 0;
		if (!next_block(library, err))
			return -1;
	}
	if (library->given < library->block_offset) {
		size = MIN(size, library->block_offset - library->given);
		memset(data, 0, size);
	} else {
		size_t used = library->given - library->block_offset;

		size = MIN(size, library->block_size - used);
		memcpy(data, library->block + used, size);
	}
	library->given += size;
	return (ssize_t)size;
}

bool library_open(struct library *library, const struct library_format *format, struct view *view, uint64_t start,
		  uint64_t size, struct error *err)
{
	library->content.read = content_read;
	library->format = format->name;
	library->view = view;
	library->start = library->offset = start;
	library->size = size;
	library->header_limit = format->header_limit;
	library->locale = newlocale(LC_CTYPE_MASK, format->locale, (locale_t)0);
	if (!library->locale)
		return error_errno(err, "load the locale %s, which %s names need", format->locale, format->name);
	library->archive = archive_read_new();
	if (!library->archive || format->enable(library->archive) != ARCHIVE_OK)
		return error_set(err, "this build of libarchive does not read %s", format->name);
	archive_read_set_callback_data(library->archive, library);
	archive_read_set_read_callback(library->archive, on_read);
	archive_read_set_skip_callback(library->archive, on_skip);
	if (size != SIZE_UNKNOWN)
		archive_read_set_seek_callback(library->archive, on_seek);
	library->opened = archive_read_open1(library->archive) == ARCHIVE_OK;
	return library->opened || fail(library, err);
}

bool library_next(struct library *library, struct error *err)
{
	library->header_end = library->header_limit ? library_position(library) + library->header_limit : 0;
	locale_t before = uselocale(library->locale);
	int status = archive_read_next_header(library->archive, &library->entry);
	const char *warning = status == ARCHIVE_WARN ? archive_error_string(library->archive) : NULL;

	uselocale(before);
	library->header_end = 0;
	library->given = library->block_offset = library->block_size = 0;
	library->last_block = false;
	if (status == ARCHIVE_EOF)
		library->entry = NULL;
	/* A pax name that does not fit the locale is left as raw bytes, which is what we want. */
	if (warning && strstr(warning, "can't be converted"))
		status = ARCHIVE_OK;
	if (library->view_failed || (status != ARCHIVE_OK && status != ARCHIVE_EOF))
		return fail(library, err);
	return !library->entry || !archive_entry_is_encrypted(library->entry) || refuse_encrypted(err);
}

bool library_skip(struct library *library, struct error *err)
{
	return archive_read_data_skip(library->archive) == ARCHIVE_OK || fail(library, err);
}

uint64_t library_position(struct library *library)
{
	return library->start + archive_filter_bytes(library->archive, 0);
}

/* A copy of `name`, in UTF-8 if it is not and --charset tells how to read it. */
static char *decode_name(const struct walk *walk, const char *name)
{
	struct charset *charset = walk->outermost->charset;
	char *decoded = name && charset && !text_is_utf8(name) ? charset_decode(charset, name) : NULL;

	return decoded ? decoded : string_copy(name);
}

bool library_visit(struct library *library, struct walk *walk, struct volume *volume, struct error *err)
{
	struct archive_entry *entry = library->entry;
	AUTO_FREE char *name = decode_name(walk, archive_entry_pathname(entry));
	AUTO_FREE char *hard_link = decode_name(walk, archive_entry_hardlink(entry));
	AUTO_FREE char *target = decode_name(walk, archive_entry_symlink(entry));
	struct member member = { .entry.origin = name, .hard_link = hard_link };
	unsigned type = archive_entry_filetype(entry);

	if (!name)
		return error_of_kind(err, ERROR_DAMAGED, "a member has no name that can be read");
	if (hard_link || type == AE_IFREG)
		member.entry.executable = (archive_entry_perm(entry) & 0100) != 0;
	if (hard_link)
		return walk_member(walk, &member, err);
	if (type == AE_IFDIR) {
		member.entry.type = ENTRY_FOLDER;
	} else if (type == AE_IFLNK) {
		if (!target || !*target)
			return error_of_kind(err, ERROR_DAMAGED, "the symlink %s has no target", name);
		member.entry.type = ENTRY_SYMLINK;
		member.entry.target = target;
	} else if (type == AE_IFREG) {
		member.entry.size = archive_entry_size(entry);
		member.content = &library->content;
		if (volume) {
			member.entry.source = &volume->source;
			member.entry.locator = library_position(library);
			volume->lent = true;
		}
	} else {
		walk_skip_special(walk, name);
		return true;
	}
	return walk_member(walk, &member, err);
}

void library_release(struct library *library)
{
	if (library->archive)
		archive_read_free(library->archive);
	if (library->locale)
		freelocale(library->locale);
}
