/* Reads the files of --include-from and --exclude-from. */
#include <string.h>

#include "databake/bake/build.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/tree/ignore.h"

#define LIST_LIMIT (256 * MiB)

/* `texts` holds each file that has been read, since a flag gives it to every source and a pipe can be read once. */
static bool read_list(const char *path, json_t *texts, struct strings *patterns, struct error *err)
{
	SCOPED(buffer) text = { 0 };
	size_t first = patterns->count;

	if (json_object_get(texts, path))
		buffer_add_string(&text, json_string_value(json_object_get(texts, path)));
	else if (!file_read_text(path, &text, LIST_LIMIT, err))
		return false;
	json_object_set_new_nocheck(texts, path, json_string_nocheck(buffer_text(&text)));
	if (text.size)
		ignore_parse(patterns, text.data);
	for (size_t i = first; i < patterns->count; i++) {
		char *line = patterns->items[i];
		size_t length = strlen(line);

		if (*line == '!') {
			error_set(err, "%s has the line %s, but a list takes nothing back", path, line);
			return error_hint(err, "remove it, or write \\! for a name that starts so");
		}
		/* Spreadsheets quote a column of names. */
		if (length > 2 && *line == '"' && strchr(line + 1, '"') == line + length - 1) {
			memmove(line, line + 1, length - 2);
			line[length - 2] = '\0';
		}
	}
	return true;
}

static bool read_lists(const struct source_options *source, const struct strings *files, json_t *texts,
		       struct strings *patterns, size_t *listed, struct error *err)
{
	size_t typed = patterns->count;

	for (size_t i = 0; i < files->count; i++) {
		AUTO_FREE char *path = source_local_path(source, files->items[i]);

		if (!read_list(path, texts, patterns, err)) {
			err->kind = ERROR_USAGE;
			return false;
		}
	}
	*listed = patterns->count - typed;
	return true;
}

bool build_options_read_lists(struct build_options *options, struct error *err)
{
	AUTO_JSON json_t *texts = json_object();

	for (size_t i = 0; i < options->sources.count; i++) {
		struct source_options *source = &options->sources.items[i];

		if (!read_lists(source, &source->include_from, texts, &source->include, &source->listed_includes, err))
			return error_wrap(err, "--include-from");
		if (!read_lists(source, &source->exclude_from, texts, &source->exclude, &source->listed_excludes, err))
			return error_wrap(err, "--exclude-from");
		/* With no includes, everything would be taken. */
		if (source->include_from.count && !source->include.count)
			return error_of_kind(err, ERROR_USAGE, "--include-from: %s is empty, so no file would be taken",
					     source->include_from.items[0]);
	}
	return true;
}
