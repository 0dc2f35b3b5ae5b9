/* Reads /proc/self/mountinfo. */
#include <string.h>
#include <sys/sysmacros.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "mount_point.h"

#define TABLE_PATH "/proc/self/mountinfo"
#define TABLE_LIMIT (256 * MiB)

enum {
	FIELD_DEVICE = 2,
	FIELD_FOLDER = 4,
	LEADING_FIELDS
};
enum {
	FIELD_TYPE,
	FIELD_SOURCE,
	FIELD_OPTIONS,
	TRAILING_FIELDS
};

/* Blanks and backslashes are written as \ooo. */
static void unescape(char *text)
{
	char *out = text;

	for (; *text; text++) {
		if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
			*out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
			text += 3;
		} else {
			*out++ = *text;
		}
	}
	*out = '\0';
}

static bool split(char *text, char **fields, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		fields[i] = strsep(&text, " ");
		if (!fields[i])
			return false;
		unescape(fields[i]);
	}
	return true;
}

static void parse_row(char *line, const char *path, struct mount_row *row)
{
	char *leading[LEADING_FIELDS], *trailing[TRAILING_FIELDS], *rest = strstr(line, " - ");

	if (!rest)
		return;
	*rest = '\0';
	if (!split(line, leading, LEADING_FIELDS) || strcmp(leading[FIELD_FOLDER], path) != 0 ||
	    !split(rest + strlen(" - "), trailing, TRAILING_FIELDS))
		return;
	const char *minor_number = strchr(leading[FIELD_DEVICE], ':'),
		   *owner = strstr(trailing[FIELD_OPTIONS], "user_id=");

	*row = (struct mount_row){
		.present = true,
		.fuse = text_after(trailing[FIELD_TYPE], "fuse") != NULL,
		.own_folder = strcmp(trailing[FIELD_SOURCE], SOURCE_NAME_OWN_FOLDER) == 0,
		.device = makedev(strtoul(leading[FIELD_DEVICE], NULL, 10),
				  minor_number ? strtoul(minor_number + 1, NULL, 10) : 0),
		.owner = owner ? strtoul(owner + strlen("user_id="), NULL, 10) : 0,
	};
	row->ours = row->own_folder || strcmp(trailing[FIELD_SOURCE], SOURCE_NAME) == 0;
}

struct mount_row mount_table_parse(char *text, const char *path)
{
	struct mount_row row = { 0 };

	/* A later row lies on top of an earlier one. */
	for (char *line; (line = strsep(&text, "\n"));)
		parse_row(line, path, &row);
	return row;
}

bool mount_table_find(const char *path, struct mount_row *row, struct error *err)
{
	SCOPED(buffer) table = { 0 };

	if (!file_read(TABLE_PATH, &table, TABLE_LIMIT, err))
		return error_hint(err, "mounts need /proc");
	*row = mount_table_parse(table.data, path);
	return true;
}
