#include "databake/tree/ignore.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"

/* Windows users separate directories with backslashes. One before a character that needs it stays an escape. */
static void turn_backslashes(char *pattern)
{
	for (char *c = strchr(pattern, '\\'); c; c = strchr(c + 1, '\\')) {
		if (c[1] && strchr("#![]? \\", c[1]))
			c++;
		else
			*c = '/';
	}
}

void ignore_parse(struct strings *rules, char *text)
{
	char *line;

	while ((line = text_next_line(&text))) {
		line = text_trim(line);
		turn_backslashes(line);
		if (*line && *line != '#' && strcmp(line, "!") != 0)
			strings_add(rules, line);
	}
}

bool ignore_matches(const struct strings *rules, const char *path, bool is_dir)
{
	for (size_t i = rules->count; i--;) {
		bool takes_back = *rules->items[i] == '!';

		if (path_matches_whole(rules->items[i] + takes_back, path, is_dir))
			return !takes_back;
	}
	return false;
}
