#include "databake/tree/path.h"

#include <string.h>
#include <utf8proc.h>

#include "databake/base/text.h"

static int rank_of(char c)
{
	if (c == '/')
		return 1;
	return c ? (uint8_t)c + 1 : 0;
}

int path_compare(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return rank_of(*a) - rank_of(*b);
}

bool path_is_beneath(const char *path, const char *dir)
{
	const char *rest = text_after(path, dir);

	return rest && (*dir ? *rest == '/' : *rest != '\0');
}

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *path_join(const char *dir, const char *name)
{
	return string_format("%s%s%s", dir, *dir && *name && !text_ends_with(dir, "/") ? "/" : "", name);
}

const char *path_strip(const char *path, unsigned count)
{
	for (; count && path; count--) {
		path = strchr(path, '/');
		path = path ? path + 1 : NULL;
	}
	return path && *path ? path : NULL;
}

char *path_compose(const char *name)
{
	const char *c = name;

	while (*c && !(*c & 0x80))
		c++;
	return *c ? (char *)utf8proc_NFC((const utf8proc_uint8_t *)name) : NULL;
}

bool path_clean(char *path, struct error *err)
{
	char *out = path;

	for (const char *part = path; *part;) {
		size_t length = strcspn(part, "/");

		if (length == 2 && part[0] == '.' && part[1] == '.')
			return error_set(err, "the name has a \"..\" part, which could escape the root");
		if (length > 1 || (length == 1 && *part != '.')) {
			if (out != path)
				*out++ = '/';
			memmove(out, part, length);
			out += length;
		}
		part += length + (part[length] == '/');
	}
	*out = '\0';
	return true;
}

bool path_check(const char *path, struct error *err)
{
	if (strlen(path) > PATH_LENGTH_LIMIT)
		return error_set(err, "the path is longer than %d bytes, which no program could open",
				 PATH_LENGTH_LIMIT);
	for (const char *part = path; part; part = path_strip(part, 1)) {
		if (strcspn(part, "/") > PATH_NAME_LIMIT)
			return error_set(err, "a name is longer than %d bytes, which Linux cannot mount",
					 PATH_NAME_LIMIT);
		if (text_after(part, ".wh."))
			return error_set(err, "container runtimes take a name that starts with .wh. for a deletion");
	}
	return true;
}
