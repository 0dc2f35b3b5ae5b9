/*
 * This module expands $Id$ keywords for Git's `ident` attribute. libgit2 fills in only the first keyword, and takes
 * "$Identity ... $" for one.
 */
#pragma once

#include "databake/base/buffer.h"

/* Appends the content with each keyword naming the blob `id`, as a checkout does. Any thread may call. */
void ident_expand(struct buffer *out, const char *content, size_t size, const char *id);
