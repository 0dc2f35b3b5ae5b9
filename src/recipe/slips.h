/* Values that are valid YAML, but hardly what their writer meant, such as a filter that can match nothing. */
#pragma once

#include "databake/markup/markup.h"

enum value_use {
	VALUE_WORD, /* a name, an address, a number */
	VALUE_PATH,
	VALUE_GLOB,
};

struct slip {
	const char *problem; /* follows the key's name in a sentence */
	const char *hint;
};

/* `value` is a text. The problem is NULL if it shows no slip. */
struct slip slip_in(const struct markup_node *value, enum value_use use);
