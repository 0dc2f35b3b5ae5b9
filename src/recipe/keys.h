/* Maps a recipe's keys to rows of the option tables, and explains a key that matches none. Any thread may call. */
#pragma once

#include "databake/base/option.h"
#include "databake/markup/markup.h"

/* The keys that are not rows of an option table. */
#define KEY_IMAGE "image"
#define KEY_SOURCES "sources"
#define KEY_FROM "from"

/* Case, "-", "_", blanks and a plural's "s" make no difference. */
bool key_is(const char *typed, const char *name);
/* A row of build_option_table or source_option_table that a recipe may set, or NULL. `image` gives the tags' row. */
const struct option *key_find(const struct option *table, const char *typed);
/* The row for `no-NAME` given that for `NAME`, and the reverse; NULL when there is none. */
const struct option *key_opposite(const struct option *table, const struct option *option);
/* Sets the error for a key that has no place beside the rows of `table`. */
bool key_refuse(const struct markup *markup, const struct option *table, const struct markup_node *key,
		struct error *err);
