/* The steps of recipe_load() and lock_open(). */
#pragma once

#include "databake/base/buffer.h"
#include "databake/recipe/lock.h"
#include "databake/recipe/recipe.h"

/* These two add each source's `from`, as the recipe spells it, to `written`. */
bool recipe_read(const char *path, struct build_options *into, struct strings *written, struct error *err);
/* `text` is the file's content in UTF-8, and may be changed. */
bool recipe_parse(const char *path, struct buffer *text, struct build_options *into, struct strings *written,
		  struct error *err);
/* A lock to obey, from its text, that knows the sources by their URIs. */
struct lock *lock_parse(const char *path, const struct buffer *text, struct error *err);
