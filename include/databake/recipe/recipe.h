/* A recipe: a build's options and sources, written down in YAML (docs/recipes.md). */
#pragma once

#include "databake/bake/build.h"

/*
 * Fills zeroed options, which the caller releases even after a failure. Paths are taken from the recipe's folder and
 * ${NAME} from the environment. Failures are ERROR_USAGE, name the file and line, and never show a variable's value.
 */
bool recipe_load(const char *path, struct build_options *into, struct report *report, struct error *err);
