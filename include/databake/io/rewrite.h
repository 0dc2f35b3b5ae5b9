/*
 * This replaces the content of a file that belongs to the user, such as a recipe, and keeps its metadata. Any thread
 * may call.
 */
#pragma once

#include "databake/base/buffer.h"

/*
 * Replaces the regular file that `path` leads to, at once or not at all. A symlink stays, and so do the file's owner,
 * where we may keep it, and those of its permissions that are in `kept_mode`.
 */
bool rewrite_file(const char *path, const struct buffer *content, unsigned kept_mode, struct error *err);
