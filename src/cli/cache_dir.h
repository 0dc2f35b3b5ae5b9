/* This finds the directory of the mounts' cache, for the commands that use it. */
#pragma once

#include "databake/base/error.h"

/* `flag` unless it is NULL, else $DATABAKE_CACHE_DIR, $XDG_CACHE_HOME/databake or ~/.cache/databake. The caller frees
 * it. */
char *choose_cache_dir(const char *flag, struct error *err);
