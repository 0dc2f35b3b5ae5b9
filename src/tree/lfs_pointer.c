#include "databake/tree/lfs_pointer.h"

#include <string.h>

#include "databake/base/text.h"

#define FIRST_KEY "version "

static bool is_known_version(const char *version)
{
	return strcmp(version, "https://git-lfs.github.com/spec/v1") == 0 ||
	       strcmp(version, "https://hawser.github.com/spec/v1") == 0 ||
	       strcmp(version, "http://git-media.io/v/2") == 0;
}

/* Unknown keys are allowed, as the format says. A line that is not "key value" makes the file ordinary text. */
static bool parse_keys(struct lfs_pointer *pointer, char *cursor)
{
	unsigned oids = 0, sizes = 0;

	for (char *line; (line = text_next_line(&cursor));) {
		line = text_trim(line);
		if (!*line)
			continue;
		size_t key_length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789.-");
		const char *oid = text_after(line, "oid "), *size = text_after(line, "size ");

		if (text_after(line, "ext-"))
			pointer->extended = true;
		else if (!key_length || line[key_length] != ' ')
			return false;
		if (oid && (oids++ || !digest_parse(&pointer->oid, oid)))
			return false;
		if (size && (sizes++ || !text_to_u64(size, &pointer->size)))
			return false;
	}
	return oids && sizes && pointer->size <= INT64_MAX;
}

bool lfs_pointer_parse(struct lfs_pointer *pointer, const void *data, size_t size)
{
	if (size <= strlen(FIRST_KEY) || size >= LFS_POINTER_LIMIT || memcmp(data, FIRST_KEY, strlen(FIRST_KEY)) != 0 ||
	    memchr(data, 0, size))
		return false;

	char text[LFS_POINTER_LIMIT];
	char *cursor = text + strlen(FIRST_KEY);

	memcpy(text, data, size);
	text[size] = 0;
	*pointer = (struct lfs_pointer){ 0 };
	char *version = text_next_line(&cursor);

	return version && is_known_version(text_trim(version)) && parse_keys(pointer, cursor);
}
