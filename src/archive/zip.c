/* Turns the records of a zip's directory into members. */
#include "zip.h"

#include <string.h>
#include <sys/stat.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "walk.h"

struct zip {
	struct walk *walk;
	struct volume *volume;
	bool outlives_walk;
	uint64_t expanded;
	/* What the first pass has found of the names that are not marked as UTF-8. */
	char *example; /* one that is not ASCII, and if there is such a one, not UTF-8 either */
	bool needs_code_page, defies_charset, from_windows;
	struct charset *charset, *cp437; /* The first is for all such names. NULL is UTF-8. */
};

static void zip_release(struct zip *zip)
{
	if (zip->cp437)
		charset_close(zip->cp437);
	free(zip->example);
}

static void note_unmarked_name(struct zip *zip, const struct zip_record *record)
{
	struct charset *given = zip->walk->outermost->charset;
	const char *at = record->name;

	while (*at && !(*at & 0x80))
		at++;
	if (!*at)
		return;
	AUTO_FREE char *decoded = given ? charset_decode(given, record->name) : NULL;
	bool needs_code_page = !text_is_utf8(record->name);

	if (!zip->example || needs_code_page > zip->needs_code_page) {
		free(zip->example);
		zip->example = string_copy(record->name);
	}
	zip->needs_code_page |= needs_code_page;
	zip->defies_charset |= !decoded;
	zip->from_windows |= !record->from_unix;
}

/* Linux and macOS write UTF-8 without saying so. Windows writes its own code page, and does not say which. */
static bool choose_charset(struct zip *zip, struct error *err)
{
	struct unpacker *unpacker = zip->walk->unpacker;

	if (zip->walk->outermost->charset) {
		zip->charset = zip->needs_code_page || !zip->defies_charset ? zip->walk->outermost->charset : NULL;
		return true;
	}
	if (zip->needs_code_page && !(zip->charset = zip->cp437 = charset_open("CP437", err)))
		return false;
	AUTO_FREE char *shown = zip->cp437 ? charset_decode(zip->cp437, zip->example) : string_copy(zip->example);

	if ((zip->needs_code_page || zip->from_windows) && !atomic_exchange(&unpacker->warned_of_names, true))
		report_warning(
			unpacker->context->report,
			"%s: read names that name no charset as %s, such as %s; if that is wrong, give --charset",
			zip->walk->label, zip->cp437 ? "CP437" : "UTF-8", shown ? shown : zip->example);
	return true;
}

static char *decode_name(struct zip *zip, const char *name, bool utf8, struct error *err)
{
	char *decoded = zip->charset && !utf8 ? charset_decode(zip->charset, name) : string_copy(name);

	if (decoded)
		return decoded;
	error_set(err, "the name %s is not valid %s", name,
		  zip->cp437 ? "CP437" : zip->walk->unpacker->options->charset);
	error_hint(err, "give --charset the code page of the machine that made the archive");
	return NULL;
}

/* Only after decoding: in GBK and Shift JIS the second byte of a character may be a backslash. */
static void normalize_slashes(char *name, bool from_unix)
{
	if (from_unix && strchr(name, '/'))
		return;
	for (char *at = name; (at = strchr(at, '\\'));)
		*at = '/';
}

static bool visit_symlink(struct zip *zip, const struct zip_record *record, const char *name, struct error *err)
{
	struct entry stored = { .size = record->size, .detail = &record->place };
	AUTO(reader) *content = zip_member_ops.open(&zip->volume->source, &stored, 0, SIZE_UNKNOWN, err);
	SCOPED(buffer) text = { 0 };

	if (!content || !reader_all(content, &text, PATH_LENGTH_LIMIT, err))
		return error_wrap(err, "symlink %s", name);
	if (!text.size || strlen(text.data) != text.size)
		return error_of_kind(err, ERROR_DAMAGED, "the symlink %s has no valid target", name);
	AUTO_FREE char *target = decode_name(zip, text.data, record->utf8, err);
	struct member member = { .entry = { .origin = name, .type = ENTRY_SYMLINK, .target = target } };
	return target && walk_member(zip->walk, &member, err);
}

static bool visit_file(struct zip *zip, const struct zip_record *record, const char *name, struct error *err)
{
	struct volume *volume = zip->volume;
	struct member member = { .entry = { .origin = name, .size = record->size, .detail = &record->place } };

	member.entry.executable = (record->mode & S_IXUSR) != 0;
	if (zip->outlives_walk) {
		struct zip_place *place = arena_alloc(&volume->arena, sizeof(*place));

		*place = record->place;
		member.entry.detail = place;
		member.entry.source = &volume->source;
		volume->retained = true;
		return walk_member(zip->walk, &member, err);
	}
	AUTO(reader) *content = zip_member_ops.open(&volume->source, &member.entry, 0, SIZE_UNKNOWN, err);
	member.entry.detail = NULL;
	member.content = content;
	return content ? walk_member(zip->walk, &member, err) : error_wrap(err, "%s", name);
}

static bool visit_record(void *context, const struct zip_record *record, struct error *err)
{
	struct zip *zip = context;
	AUTO_FREE char *name = decode_name(zip, record->name, record->utf8, err);

	if (!name)
		return false;
	normalize_slashes(name, record->from_unix);
	if (text_ends_with(name, "/") && record->size)
		return error_of_kind(err, ERROR_DAMAGED, "the directory %s has content of its own", name);
	if (text_ends_with(name, "/") || record->is_dir || (S_ISDIR(record->mode) && !record->size))
		return walk_member(zip->walk, &(struct member){ .entry = { .origin = name, .type = ENTRY_DIR } }, err);
	if (S_ISLNK(record->mode))
		return visit_symlink(zip, record, name, err);
	/* What `zip` read from a pipe has the mode of a FIFO, but is a file. */
	if (!record->size &&
	    (S_ISCHR(record->mode) || S_ISBLK(record->mode) || S_ISFIFO(record->mode) || S_ISSOCK(record->mode))) {
		walk_skip_special(zip->walk, name);
		return true;
	}
	return visit_file(zip, record, name, err);
}

static bool weigh_record(void *context, const struct zip_record *record, struct error *err)
{
	struct zip *zip = context;

	if (!record->utf8)
		note_unmarked_name(zip, record);
	zip->expanded += record->size;
	return walk_may_expand(zip->walk, zip->expanded, err);
}

bool zip_walk(struct walk *walk, struct volume *volume, bool outlives_walk, struct error *err)
{
	SCOPED(zip) zip = { .walk = walk, .volume = volume, .outlives_walk = outlives_walk };
	struct zip_directory directory;

	volume->source.ops = &zip_member_ops;
	volume->source.seekable = zip_member_is_seekable;
	/* The first pass refuses what cannot be read before any work is done, and keeps nothing in memory. */
	return zip_directory_find(&directory, volume, err) && zip_directory_read(&directory, weigh_record, &zip, err) &&
	       choose_charset(&zip, err) && zip_directory_read(&directory, visit_record, &zip, err);
}
