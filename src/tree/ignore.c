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

/* A later rule has a higher id, and the id of one that ignores is odd. */
struct pattern_set *ignore_index(const struct strings *rules)
{
	struct pattern_set *set = pattern_set_open();

	for (size_t i = 0; i < rules->count; i++) {
		bool takes_back = *rules->items[i] == '!';

		pattern_set_add(set, rules->items[i] + takes_back, 2 * i + !takes_back);
	}
	return set;
}

struct query {
	const char *path;
	bool is_dir;
	size_t last;
};

static bool note_match(void *context, const char *pattern, size_t id)
{
	struct query *query = context;

	if (id > query->last && path_matches_whole(pattern, query->path, query->is_dir))
		query->last = id;
	return false;
}

bool ignore_matches(const struct pattern_set *rules, const char *path, bool is_dir)
{
	struct query query = { path, is_dir };

	pattern_set_search(rules, path, note_match, &query);
	return query.last % 2;
}
