#include "databake/tree/annex.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"

#define OBJECTS "/annex/objects/"

/* BACKEND, then fields such as the size in "-s512", then "--" and a name. */
static bool is_key(const char *key)
{
	const char *rest = key + strspn(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

	if (rest == key)
		return false;
	while (*rest == '-' && rest[1] && strchr("smSC", rest[1]))
		rest += 2 + strspn(rest + 2, "0123456789");
	return text_after(rest, "--") && rest[2];
}

/* The annex of a submodule or of a linked work tree lies deeper in .git. */
bool annex_is_link(const char *target)
{
	const char *git = strstr(target, ".git/");

	return git && strstr(git, OBJECTS) && is_key(path_name(target));
}

static bool is_checked_out_link(char *line)
{
	for (char *c = line; (c = strchr(c, '\\'));)
		*c = '/';
	return (text_after(line, "../") || text_after(line, ".git/")) && annex_is_link(line);
}

bool annex_is_pointer(const void *data, size_t size)
{
	const char *start = data;

	if (!size || (*start != '/' && *start != '.') || memchr(data, 0, size))
		return false;

	AUTO_FREE char *text = string_copy_n(data, size);
	char *cursor = text, *line = text_next_line(&cursor);

	if (text_after(line, OBJECTS) ? !is_key(path_name(line)) : !is_checked_out_link(line))
		return false;
	/* A list of such paths is data. */
	while ((line = text_next_line(&cursor)))
		if (*line && (!strstr(line, "/annex/") || is_key(path_name(line))))
			return false;
	return true;
}
