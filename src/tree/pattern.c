/* Patterns for paths, as .gitignore has them. */
#include <fnmatch.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"

#define PART_LIMIT (PATH_LENGTH_LIMIT / 2 + 2)

static bool part_matches(const char *pattern, size_t pattern_length, const char *name)
{
	char pattern_part[4 * PATH_NAME_LIMIT], name_part[4 * PATH_NAME_LIMIT];
	size_t name_length = strcspn(name, "/");

	if (pattern_length >= sizeof(pattern_part) || name_length >= sizeof(name_part))
		return false;
	memcpy(pattern_part, pattern, pattern_length);
	memcpy(name_part, name, name_length);
	pattern_part[pattern_length] = name_part[name_length] = '\0';

	AUTO_FREE char *composed_pattern = path_compose(pattern_part), *composed_name = path_compose(name_part);

	return fnmatch(composed_pattern ? composed_pattern : pattern_part, composed_name ? composed_name : name_part,
		       0) == 0;
}

/*
 * reached[i] says that the pattern so far can stand for the first i parts. Backtracking would be exponential in `**`.
 */
static void advance(bool *reached, const char *const *parts, size_t count, const char *pattern, size_t length)
{
	bool any_depth = length == 2 && pattern[0] == '*' && pattern[1] == '*';

	if (any_depth && path_strip(pattern, 1)) {
		for (size_t i = 1; i <= count; i++)
			reached[i] |= reached[i - 1];
		return;
	}
	for (size_t i = count; i > 0; i--)
		reached[i] = reached[i - 1] && part_matches(pattern, length, parts[i - 1]);
	reached[0] = false;
	/* At the end of a pattern, `**` stands for one part or more. */
	for (size_t i = 1; any_depth && i <= count; i++)
		reached[i] |= reached[i - 1];
}

enum reach {
	WHOLE,      /* the pattern must stand for the path itself */
	OR_ABOVE,   /* or for a directory above it */
	OR_BENEATH, /* or, perhaps, for something beneath it */
};

static bool match(const char *pattern, const char *path, bool is_dir, enum reach reach)
{
	bool anchored = path_strip(pattern, 1) != NULL, only_dirs = text_ends_with(pattern, "/");
	const char *parts[PART_LIMIT];
	bool reached[PART_LIMIT + 1];
	size_t count = 0;

	reached[0] = true;
	for (path = path_strip(path, 0); path && count < PART_LIMIT; path = path_strip(path, 1)) {
		parts[count++] = path;
		reached[count] = !anchored;
	}
	for (; pattern; pattern = path_strip(pattern, 1)) {
		size_t length = strcspn(pattern, "/");

		if (reach == OR_BENEATH && reached[count])
			return true;
		if (length > 1 || (length == 1 && *pattern != '.'))
			advance(reached, parts, count, pattern, length);
	}
	for (size_t i = 0; reach >= OR_ABOVE && i < count; i++)
		if (reached[i])
			return true;
	return reached[count] && (is_dir || !only_dirs);
}

bool path_matches(const char *pattern, const char *path, bool is_dir)
{
	return match(pattern, path, is_dir, OR_ABOVE);
}

bool path_matches_whole(const char *pattern, const char *path, bool is_dir)
{
	return match(pattern, path, is_dir, WHOLE);
}

bool path_may_match_beneath(const char *pattern, const char *dir)
{
	return match(pattern, dir, true, OR_BENEATH);
}

bool path_is_literal(const char *pattern)
{
	for (; *pattern && !strchr("*?[", *pattern); pattern++)
		pattern += *pattern == '\\' && pattern[1];
	return !*pattern;
}
