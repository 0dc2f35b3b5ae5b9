/*
 * An option is a row of a static table that describes one field of a struct. The same table gives the command-line
 * flag, its help and the recipe's key. The struct owns the strings that are stored in it. Any thread may call.
 */
#pragma once

#include <stddef.h>

#include "databake/base/memory.h"

/* Each names the C type of the field. */
enum option_type {
	OPTION_SWITCH, /* bool */
	OPTION_PRESET, /* int: a switch that stores `preset` */
	OPTION_TEXT,   /* char *, owned */
	OPTION_LIST,   /* struct strings: may be repeated */
	OPTION_PAIRS,  /* struct strings of KEY=VALUE: may be repeated; a mapping in a recipe */
	OPTION_NUMBER, /* unsigned, from `min` to `max` */
	OPTION_SIZE,   /* uint64_t, from `min` to `max` */
	OPTION_CHOICE, /* int: 1 + the value's position in `choices` */
};

/* A table ends with a row whose name is NULL. */
struct option {
	const char *name;
	char letter;
	enum option_type type;
	size_t offset;
	const char *value_name, *help;
	unsigned long long min, max;
	const char *const *choices; /* NULL-terminated; for a text, only what the shells offer */
	const char *implied;        /* the value when none is given; the flag then takes one only after "=" */
	bool (*check)(const char *value, struct error *err); /* of a text, or each item of a list; may be NULL */
	int preset;
	bool flag_only; /* not a recipe key */
	bool is_path;   /* in a recipe, relative to the recipe's directory */
};

/* Parses `value` into the field of `target`. A switch takes NULL, "true" or "false". Failures are ERROR_USAGE. */
bool option_set(const struct option *option, void *target, const char *value, struct error *err);
const struct option *option_find(const struct option *table, const char *name);
/* Frees the texts and lists that the table describes. */
void options_release(const struct option *table, void *target);
