/*
 * A pattern set holds patterns for path_matches(), and finds the few that could match a path without trying the others.
 * It goes by their literal parts, so only patterns that have none are candidates for every path. Nothing here can fail.
 * Once it is filled, any thread may search it.
 */
#pragma once

#include "databake/base/memory.h"

struct pattern_set *pattern_set_open(void);
void pattern_set_close(struct pattern_set *set);
DEFINE_AUTO(pattern_set, pattern_set_close)
/* Copies the pattern. Several may have one `id`. */
void pattern_set_add(struct pattern_set *set, const char *pattern, size_t id);

/* Returns true to end the search, which then returns true too. It may get a pattern more than once. */
typedef bool pattern_visitor(void *context, const char *pattern, size_t id);
/* Visits every pattern that matches the path or a directory above it, and some that do not. */
bool pattern_set_search(const struct pattern_set *set, const char *path, pattern_visitor *visit, void *context);
/* Also visits every pattern with an inner slash that could match something beneath the directory. */
bool pattern_set_search_beneath(const struct pattern_set *set, const char *dir, pattern_visitor *visit, void *context);
/* Whether some pattern has no inner slash, and so could match beneath any directory. */
bool pattern_set_matches_any_depth(const struct pattern_set *set);
