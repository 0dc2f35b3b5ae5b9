/*
 * These functions work on paths inside an image. Such a path is any bytes, is relative, and is clean: it has no empty,
 * "." or ".." part. The root is "". Any thread may call.
 */
#pragma once

#include <stddef.h>

#include "databake/base/error.h"

#define PATH_NAME_LIMIT 255
#define PATH_LENGTH_LIMIT 4095

/* Path order: bytewise, but "/" sorts first, so that a directory is followed by everything beneath it. */
int path_compare(const char *a, const char *b);
/* Whether `path` lies strictly beneath `dir`. */
bool path_is_beneath(const char *path, const char *dir);
/* The last part. */
const char *path_name(const char *path);
/* Either side may be "". The caller frees the result. */
char *path_join(const char *dir, const char *name);
/* What follows the first `count` parts; NULL when nothing does. */
const char *path_strip(const char *path, unsigned count);
/*
 * The name with composed accents (NFC), to compare it with one that was typed: macOS stores them decomposed. The caller
 * frees it. NULL for a name in ASCII, and for one that is not UTF-8.
 */
char *path_compose(const char *name);

/* Drops leading, doubled and final slashes and "." parts, in place. A ".." part is an error. */
bool path_clean(char *path, struct error *err);
/* Whether a clean path can be mounted: within the limits, and with no part that runtimes take for a whiteout. */
bool path_check(const char *path, struct error *err);

/*
 * Matches as .gitignore does. `*`, `?` and `[a-z]` stay within a part and `**` crosses parts. A pattern with no inner
 * slash matches a name at any depth; a final slash matches only directories; matching a directory matches all beneath
 * it. Composed and decomposed accents match each other.
 */
bool path_matches(const char *pattern, const char *path, bool is_dir);
/* The same, but matching a directory above the path is not enough. */
bool path_matches_whole(const char *pattern, const char *path, bool is_dir);
/* False when the pattern matches neither the directory nor anything that could lie beneath it. */
bool path_may_match_beneath(const char *pattern, const char *dir);
/* Whether the pattern has no wildcards. */
bool path_is_literal(const char *pattern);
