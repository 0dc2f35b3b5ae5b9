/* Stores the YAML value of a recipe's key in the field of its option. Any thread may call. */
#pragma once

#include "databake/base/environment.h"
#include "databake/base/option.h"
#include "databake/markup/markup.h"

/* One key of a recipe, and the field that it sets. All pointers are borrowed. */
struct setting {
	const struct markup *markup;
	const struct environment *environment;
	const struct markup_node *key;
	const struct option *table, *option;
	void *target;
	const char *dir; /* put before a relative path; NULL leaves it as it is */
	bool verbatim;   /* variables stay as they are written */
};

/* Failures are ERROR_USAGE, and name the file and the line. */
bool setting_apply(const struct setting *setting, const struct markup_node *value, struct error *err);
