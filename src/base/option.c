#include "databake/base/option.h"

#include <string.h>
#include <strings.h>

#include "databake/base/text.h"

static bool parse_switch(const char *value, bool *on, struct error *err)
{
	*on = !value || strcasecmp(value, "true") == 0;
	if (!*on && strcasecmp(value, "false") != 0)
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is neither true nor false", value);
	return true;
}

static bool set_number(const struct option *option, unsigned *field, const char *value, struct error *err)
{
	uint64_t number;

	if (!text_to_u64(value, &number) || number < option->min || number > option->max)
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is not a whole number from %llu to %llu", value,
				     option->min, option->max);
	*field = (unsigned)number;
	return true;
}

static bool set_size(const struct option *option, uint64_t *field, const char *value, struct error *err)
{
	uint64_t size;

	if (!text_to_size(value, &size)) {
		error_of_kind(err, ERROR_USAGE, "\"%s\" is not a size", value);
		return error_hint(err, "write it like 500M or 2GiB");
	}
	if (size < option->min || size > option->max)
		return error_of_kind(err, ERROR_USAGE, "%s is not between %s and %s", value,
				     text_of_size(option->min).text, text_of_size(option->max).text);
	*field = size;
	return true;
}

static bool set_choice(const struct option *option, int *field, const char *value, struct error *err)
{
	SCOPED(buffer) choices = { 0 };

	for (int i = 0; option->choices[i]; i++) {
		if (strcasecmp(value, option->choices[i]) == 0) {
			*field = i + 1;
			return true;
		}
		buffer_format(&choices, "%s%s", i ? ", " : "", option->choices[i]);
	}
	return error_of_kind(err, ERROR_USAGE, "\"%s\" is not one of: %s", value, buffer_text(&choices));
}

static bool add_pair(struct strings *field, const char *value, struct error *err)
{
	if (*value == '=' || !strchr(value, '='))
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is not KEY=VALUE", value);
	if (!text_is_utf8(value))
		return error_of_kind(err, ERROR_USAGE, "\"%s\" is not UTF-8", value);
	strings_add(field, value);
	return true;
}

bool option_set(const struct option *option, void *target, const char *value, struct error *err)
{
	void *field = (char *)target + option->offset;
	bool on;

	if (option->type == OPTION_SWITCH)
		return parse_switch(value, field, err);
	if (option->type == OPTION_PRESET) {
		if (!parse_switch(value, &on, err))
			return false;
		if (on)
			*(int *)field = option->preset;
		return true;
	}
	value = value ? value : option->implied;
	if (!value || !*value)
		return error_of_kind(err, ERROR_USAGE, "it needs a value (%s)", option->value_name);
	if (option->check && !option->check(value, err)) {
		err->kind = ERROR_USAGE;
		return false;
	}
	switch (option->type) {
	case OPTION_TEXT:
		free(*(char **)field);
		*(char **)field = string_copy(value);
		return true;
	case OPTION_LIST:
		strings_add(field, value);
		return true;
	case OPTION_PAIRS:
		return add_pair(field, value, err);
	case OPTION_NUMBER:
		return set_number(option, field, value, err);
	case OPTION_SIZE:
		return set_size(option, field, value, err);
	default:
		return set_choice(option, field, value, err);
	}
}

const struct option *option_find(const struct option *table, const char *name)
{
	for (; table && table->name; table++)
		if (strcmp(table->name, name) == 0)
			return table;
	return NULL;
}

void options_release(const struct option *table, void *target)
{
	for (; table && table->name; table++) {
		void *field = (char *)target + table->offset;

		if (table->type == OPTION_TEXT)
			memory_release(field);
		else if (table->type == OPTION_LIST || table->type == OPTION_PAIRS)
			strings_release(field);
	}
}
