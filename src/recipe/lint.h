/*
 * Finds values that are valid YAML but almost certainly a typing mistake, such as a filter that can match nothing.
 * Any thread may call.
 */
#pragma once

#include "databake/markup/markup.h"

enum value_use {
	VALUE_WORD, /* a name, a URL or a number */
	VALUE_PATH,
	VALUE_LAYOUT, /* the path of an OCI layout */
	VALUE_GLOB,
};

/* Both strings are static. */
struct lint_finding {
	const char *problem; /* follows the key's name in a sentence */
	const char *hint;
};

/* `value` must be a scalar. The problem is NULL if nothing is wrong with it. */
struct lint_finding lint_value(const struct markup_node *value, enum value_use use);
