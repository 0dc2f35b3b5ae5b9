/* The parsers behind recipe_load() and lock_open(). They take text, so that tests and fuzzers need no files. */
#pragma once

#include "databake/base/buffer.h"
#include "databake/recipe/lock.h"
#include "databake/recipe/recipe.h"

/* As recipe_load(), from the UTF-8 text of the file at `path`. The text may be changed. */
bool recipe_parse(const char *path, struct buffer *text, const struct environment *environment,
		  struct build_options *into, struct strings *written, struct error *err);
/* As lock_open() with `locked`, from the text of the file at `path`. The lock knows the sources by their URIs. */
struct lock *lock_parse(const char *path, const struct buffer *text, struct error *err);
