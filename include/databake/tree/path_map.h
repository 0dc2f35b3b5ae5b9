/* --path-map: a table of old and new paths. A new path that ends in "/" is the folder to move the file into. */
#pragma once

#include "databake/tree/tree.h"

struct path_map;

/* Errors name the file and the line. */
struct path_map *path_map_load(const char *file, struct error *err);
/* The clean new path for a clean `path`, owned by the map; NULL when no row names it. Any thread may call. */
const char *path_map_find(struct path_map *map, const char *path);
/* Takes a row as used if one of these sorted entries lies at its new path, beneath the folder `into`. */
void path_map_recall(struct path_map *map, const char *into, const struct entries *sorted);
/* Once every path has been looked up: fails, and names them, if some rows matched nothing. */
bool path_map_check_used(const struct path_map *map, struct error *err);
/* Covers every move, whatever the spelling and order of the rows. */
struct digest path_map_digest(const struct path_map *map);
void path_map_close(struct path_map *map);
DEFINE_AUTO(path_map, path_map_close)
