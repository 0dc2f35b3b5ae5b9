/*
 * git-annex, and so DataLad, commits a symlink or a pointer file in place of a file's content. These functions
 * recognise them. Any thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether a symlink's target names an object in the annex. */
bool annex_is_link(const char *target);
/* Whether `data`, a whole file, is the pointer of an unlocked file, or a link that was checked out as a plain file. */
bool annex_is_pointer(const void *data, size_t size);
