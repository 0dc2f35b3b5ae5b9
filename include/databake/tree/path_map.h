/*
 * A path map (--path-map) is a table of old and new paths that renames a source's files. A new path that ends in "/" is
 * the directory to move the file into. Only path_map_find() may be called from several threads at once.
 */
#pragma once

#include "databake/tree/tree.h"

struct path_map;

/* Errors name the file and the line. */
struct path_map *path_map_load(const char *file, struct error *err);
/* The clean new path for a clean `path`, owned by the map; NULL when no row names it. Any thread may call. */
const char *path_map_find(struct path_map *map, const char *path);
/* For entries that an earlier build has already moved: marks each row as used whose new path, beneath `into`, is among
 * them. */
void path_map_recall(struct path_map *map, const char *into, const struct entries *sorted);
/* Once every path has been looked up: fails, and names them, if some rows matched nothing. */
bool path_map_check_used(const struct path_map *map, struct error *err);
/* Returns a digest of all the moves, which does not depend on the spelling and order of the rows. */
struct digest path_map_digest(const struct path_map *map);
void path_map_close(struct path_map *map);
DEFINE_AUTO(path_map, path_map_close)
