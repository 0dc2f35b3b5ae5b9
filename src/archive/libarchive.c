#include "libarchive.h"

#include <string.h>

#include "databake/base/text.h"

/* libarchive's own, for a long name or the pax attributes of a tar member. */
#define EXTENSION_LIMIT 1000000

static bool refuse_header(uint64_t limit, struct error *err)
{
	error_set(err, "a member has a header of more than %s", text_of_size(limit).text);
	return error_hint(err, "if it is no decompression bomb, unpack it with another tool and bake the directory");
}

static ssize_t look(struct libarchive *libarchive, const void **data, struct error *err)
{
	if (!libarchive->header_end || libarchive->offset < libarchive->header_end)
		return libarchive->view->at(libarchive->view, libarchive->offset, data, err);
	refuse_header(libarchive->header_limit, err);
	return -1;
}

static la_ssize_t on_read(struct archive *archive, void *context, const void **data)
{
	struct libarchive *libarchive = context;
	ssize_t got = look(libarchive, data, &libarchive->view_error);

	(void)archive;
	libarchive->view_failed |= got < 0;
	libarchive->view_ended = got == 0;
	libarchive->offset += MAX(got, 0);
	return got < 0 ? ARCHIVE_FATAL : got;
}

static la_int64_t on_skip(struct archive *archive, void *context, la_int64_t count)
{
	struct libarchive *libarchive = context;

	(void)archive;
	if (count < 0 || libarchive->offset + count > INT64_MAX)
		return 0;
	libarchive->offset += count;
	return count;
}

static la_int64_t on_seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
	struct libarchive *libarchive = context;
	uint64_t target = offset + (whence == SEEK_END   ? libarchive->size
				    : whence == SEEK_CUR ? libarchive->offset
							 : 0);

	(void)archive;
	if (target > libarchive->size) {
		libarchive->view_ended = true;
		return ARCHIVE_FATAL;
	}
	libarchive->offset = target;
	return (la_int64_t)target;
}

bool refuse_encrypted(struct error *err)
{
	error_set(err, "it is encrypted");
	return error_hint(err, "unpack it with its password and bake the directory; --no-unpack keeps it as a file");
}

bool libarchive_fail(struct libarchive *libarchive, struct error *err)
{
	const char *reason = archive_error_string(libarchive->archive);

	if (libarchive->view_failed) {
		*err = libarchive->view_error;
		return false;
	}
	/* The question crashes libarchive until it has recognised the format. */
	if ((libarchive->opened && archive_read_has_encrypted_entries(libarchive->archive) > 0) ||
	    (reason && strcasestr(reason, "encryption")))
		return refuse_encrypted(err);
	if (reason && (strstr(reason, "Unsupported filter") || strstr(reason, "Unknown codec") ||
		       strstr(reason, "support unavailable"))) {
		error_set(err, "the %s archive uses a method that databake does not read (%s)", libarchive->format,
			  reason);
		return error_hint(err, "unpack it with `7z x` and bake the directory");
	}
	if (reason && (strstr(reason, "header too large") || strstr(reason, "attribute > 1MB")))
		return refuse_header(EXTENSION_LIMIT, err);
	if (libarchive->view_ended)
		return error_of_kind(err, ERROR_DAMAGED, "the %s archive is cut short", libarchive->format);
	return error_of_kind(err, ERROR_DAMAGED, "the %s archive is damaged or of an unknown variant (%s)",
			     libarchive->format, reason ? reason : "no reason given");
}

static bool next_block(struct libarchive *libarchive, struct error *err)
{
	uint64_t size = archive_entry_size(libarchive->entry);
	const void *block = NULL;
	la_int64_t offset = 0;
	/* A bad checksum is only a warning to libarchive. */
	int status = archive_read_data_block(libarchive->archive, &block, &libarchive->block_size, &offset);

	if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
		return libarchive_fail(libarchive, err);
	libarchive->block = block;
	libarchive->last_block = status == ARCHIVE_EOF;
	if (libarchive->last_block) {
		libarchive->block_size = 0;
		libarchive->block_offset = size;
	} else {
		libarchive->block_offset = libarchive->block_size ? (uint64_t)offset : libarchive->given;
	}
	if (libarchive->block_offset < libarchive->given || libarchive->block_offset > size ||
	    libarchive->block_size > size - libarchive->block_offset ||
	    (libarchive->block_offset > libarchive->given && !libarchive->holes))
		return error_of_kind(err, ERROR_DAMAGED, "its content does not match its stated size");
	return true;
}

static ssize_t content_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct libarchive *libarchive = (struct libarchive *)self;

	while (libarchive->given == libarchive->block_offset + libarchive->block_size) {
		if (libarchive->last_block)
			return 0;
		if (!next_block(libarchive, err))
			return -1;
	}
	if (libarchive->given < libarchive->block_offset) {
		size = MIN(size, libarchive->block_offset - libarchive->given);
		memset(data, 0, size);
	} else {
		size_t used = libarchive->given - libarchive->block_offset;

		size = MIN(size, libarchive->block_size - used);
		memcpy(data, libarchive->block + used, size);
	}
	libarchive->given += size;
	return (ssize_t)size;
}

bool libarchive_open(struct libarchive *libarchive, const struct libarchive_format *format, struct view *view,
		     uint64_t start, uint64_t size, struct error *err)
{
	libarchive->content.read = content_read;
	libarchive->format = format->name;
	libarchive->view = view;
	libarchive->start = libarchive->offset = start;
	libarchive->size = size;
	libarchive->header_limit = format->header_limit;
	libarchive->locale = newlocale(LC_CTYPE_MASK, format->locale, (locale_t)0);
	if (!libarchive->locale)
		return error_errno(err, "load the locale %s, which %s names need", format->locale, format->name);
	libarchive->archive = archive_read_new();
	if (!libarchive->archive || format->enable(libarchive->archive) != ARCHIVE_OK ||
	    (format->enable_filter && format->enable_filter(libarchive->archive) != ARCHIVE_OK))
		return error_set(err, "this build of libarchive does not read %s", format->name);
	archive_read_set_callback_data(libarchive->archive, libarchive);
	archive_read_set_read_callback(libarchive->archive, on_read);
	archive_read_set_skip_callback(libarchive->archive, on_skip);
	if (size != SIZE_UNKNOWN)
		archive_read_set_seek_callback(libarchive->archive, on_seek);
	libarchive->opened = archive_read_open1(libarchive->archive) == ARCHIVE_OK;
	return libarchive->opened || libarchive_fail(libarchive, err);
}

bool libarchive_next(struct libarchive *libarchive, struct error *err)
{
	libarchive->header_end =
		libarchive->header_limit ? libarchive_position(libarchive) + libarchive->header_limit : 0;
	locale_t before = uselocale(libarchive->locale);
	int status = archive_read_next_header(libarchive->archive, &libarchive->entry);
	const char *warning = status == ARCHIVE_WARN ? archive_error_string(libarchive->archive) : NULL;

	uselocale(before);
	libarchive->header_end = 0;
	libarchive->given = libarchive->block_offset = libarchive->block_size = 0;
	libarchive->last_block = false;
	if (status == ARCHIVE_EOF)
		libarchive->entry = NULL;
	/* A pax name that does not fit the locale is left as raw bytes, which is what we want. */
	if (warning && strstr(warning, "can't be converted"))
		status = ARCHIVE_OK;
	if (libarchive->view_failed || (status != ARCHIVE_OK && status != ARCHIVE_EOF))
		return libarchive_fail(libarchive, err);
	return !libarchive->entry || !archive_entry_is_encrypted(libarchive->entry) || refuse_encrypted(err);
}

bool libarchive_skip(struct libarchive *libarchive, struct error *err)
{
	return archive_read_data_skip(libarchive->archive) == ARCHIVE_OK || libarchive_fail(libarchive, err);
}

uint64_t libarchive_position(struct libarchive *libarchive)
{
	return libarchive->start + archive_filter_bytes(libarchive->archive, 0);
}

/* A copy of `name`, in UTF-8 if it is not and --charset tells how to read it. */
static char *decode_name(const struct walk *walk, const char *name)
{
	struct charset *charset = walk->outermost->charset;
	char *decoded = name && charset && !text_is_utf8(name) ? charset_decode(charset, name) : NULL;

	return decoded ? decoded : string_copy(name);
}

bool libarchive_visit(struct libarchive *libarchive, struct walk *walk, struct volume *volume, struct error *err)
{
	struct archive_entry *entry = libarchive->entry;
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
		member.entry.type = ENTRY_DIR;
	} else if (type == AE_IFLNK) {
		if (!target || !*target)
			return error_of_kind(err, ERROR_DAMAGED, "the symlink %s has no target", name);
		member.entry.type = ENTRY_SYMLINK;
		member.entry.target = target;
	} else if (type == AE_IFREG) {
		member.entry.size = archive_entry_size(entry);
		member.content = &libarchive->content;
		if (volume) {
			member.entry.source = &volume->source;
			member.entry.locator = libarchive_position(libarchive);
			volume->retained = true;
		}
	} else {
		walk_skip_special(walk, name);
		return true;
	}
	return walk_member(walk, &member, err);
}

void libarchive_release(struct libarchive *libarchive)
{
	if (libarchive->archive)
		archive_read_free(libarchive->archive);
	if (libarchive->locale)
		freelocale(libarchive->locale);
}
