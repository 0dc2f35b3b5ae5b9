/* A recipe is a YAML file that holds a build's options and sources (docs/recipes.md). Any thread may call. */
#pragma once

#include "databake/bake/build.h"
#include "databake/base/environment.h"

/*
 * Reads a recipe into zeroed options. Relative paths start from the recipe's directory, and ${NAME} comes from
 * `environment`. Adds each source's `from` to `written` as the recipe spells it, for lock_open(). The caller releases
 * both results, even after a failure. Failures are ERROR_USAGE, name the file and line, and never show a variable's
 * value.
 */
bool recipe_load(const char *path, const struct environment *environment, struct build_options *into,
		 struct strings *written, struct error *err);
