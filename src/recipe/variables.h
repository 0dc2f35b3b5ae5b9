/* Expands the environment variables in a recipe's values. Any thread may call. */
#pragma once

#include "databake/base/environment.h"

/*
 * `text` with ${NAME} and ${NAME:-default} replaced, and $${ turned into ${. What a variable holds is never expanded
 * in its turn. The caller frees the result. NULL on failure, when the error shows no more of `text` than a name.
 */
char *variables_expand(const char *text, const struct environment *environment, struct error *err);
