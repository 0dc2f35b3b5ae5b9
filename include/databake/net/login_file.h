/* The files in which other tools keep their logins. Any thread may call. */
#pragma once

#include "databake/base/buffer.h"
#include "databake/base/error.h"

/*
 * As file_read_text(), but the no-break spaces of text that was copied from a web page become blanks. A file in a
 * folder that may not be entered, such as root's home in a pod, is ERROR_MISSING.
 */
bool login_file_read(const char *path, struct buffer *out, size_t limit, struct error *err);
