/*
 * This parses and applies the rules of a .databakeignore file. Each line is a pattern for path_matches(). A "#" starts
 * a comment, and a "!" takes back what an earlier rule ignored. The caller owns the rules.
 */
#pragma once

#include "databake/base/memory.h"
#include "databake/tree/pattern_set.h"

/* Appends the patterns of `text`, which it cuts into lines. */
void ignore_parse(struct strings *rules, char *text);
/* For ignore_matches(). The caller closes it. */
struct pattern_set *ignore_index(const struct strings *rules);
/* The last rule that matches decides. The caller asks about a directory first, and does not enter an ignored one. */
bool ignore_matches(const struct pattern_set *rules, const char *path, bool is_dir);
