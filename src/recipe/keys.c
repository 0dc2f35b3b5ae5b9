#include "keys.h"

#include <string.h>

#include "databake/bake/build.h"
#include "databake/base/text.h"

static char *fold(const char *key)
{
	SCOPED(buffer) folded = { 0 };

	for (; *key; key++)
		if (!strchr("-_ ", *key))
			buffer_add_char(&folded, *key >= 'A' && *key <= 'Z' ? (char)(*key - 'A' + 'a') : *key);
	if (text_ends_with(buffer_text(&folded), "s"))
		buffer_truncate(&folded, folded.size - 1);
	return buffer_take(&folded);
}

bool key_is(const char *typed, const char *name)
{
	AUTO_FREE char *a = fold(typed);
	AUTO_FREE char *b = fold(name);

	return !strcmp(a, b);
}

/* NULL for a flag that a recipe cannot set. */
static const char *key_of(const struct option *table, const struct option *option)
{
	if (table == build_option_table && option->offset == offsetof(struct build_options, tags))
		return KEY_IMAGE;
	return option->flag_only ? NULL : option->name;
}

const struct option *key_find(const struct option *table, const char *typed)
{
	for (const struct option *option = table; option->name; option++) {
		const char *key = key_of(table, option);

		if (key && key_is(typed, key))
			return option;
	}
	return NULL;
}

const struct option *key_opposite(const struct option *table, const struct option *option)
{
	const char *positive = text_after(option->name, "no-");
	AUTO_FREE char *name = positive ? string_copy(positive) : string_format("no-%s", option->name);

	return option_find(table, name);
}

/* Ends with NULL. */
static struct strings keys_of(const struct option *table)
{
	struct strings keys = { 0 };

	strings_add(&keys, table == build_option_table ? KEY_SOURCES : KEY_FROM);
	for (const struct option *option = table; option->name; option++)
		if (key_of(table, option))
			strings_add(&keys, key_of(table, option));
	strings_add(&keys, NULL);
	return keys;
}

static const char *exact_key(const struct strings *keys, const char *typed)
{
	for (char **key = keys->items; *key; key++)
		if (key_is(typed, *key))
			return *key;
	return NULL;
}

static const char *nearest_key(const struct strings *keys, const char *typed)
{
	AUTO_FREE char *negated = string_format("no-%s", typed);
	AUTO_FREE char *folded = fold(typed);
	const char *key = exact_key(keys, negated);

	if (!key)
		key = text_nearest(typed, (const char *const *)keys->items);
	if (!key)
		key = text_nearest(folded, (const char *const *)keys->items);
	for (size_t i = 0; !key && strlen(folded) > 2 && keys->items[i]; i++)
		if (text_after(keys->items[i], folded))
			key = keys->items[i];
	return key;
}

static const struct option *flag_named(const struct option *table, const char *typed)
{
	for (const struct option *option = table; option->name; option++)
		if (key_is(typed, option->name))
			return option;
	return NULL;
}

static bool hint_all_keys(const struct strings *keys, struct error *err)
{
	SCOPED(buffer) list = { 0 };

	for (char **key = keys->items; *key; key++)
		buffer_format(&list, "%s%s", list.size ? ", " : "", *key);
	return error_hint(err, "the keys here are %s", buffer_text(&list));
}

bool key_refuse(const struct markup *markup, const struct option *table, const struct markup_node *key,
		struct error *err)
{
	bool top = table == build_option_table;
	SCOPED(strings) here = keys_of(table);
	SCOPED(strings) elsewhere = keys_of(top ? source_option_table : build_option_table);
	const char *place = top ? "in an item of `sources`" : "at the top of the recipe, without indentation";
	const char *typed = markup_key_for_message(key);
	const struct option *flag = flag_named(table, typed);
	const char *meant = flag ? key_of(table, flag) : nearest_key(&here, typed);

	if (exact_key(&elsewhere, typed))
		return markup_error(markup, key->line, err, "`%s` belongs %s", typed, place);
	if (flag && !meant) {
		markup_error(markup, key->line, err, "`%s` is a flag, not a key", typed);
		return error_hint(err, "give --%s on the command line", flag->name);
	}
	if (meant)
		return markup_error(markup, key->line, err, "unknown key `%s`; did you mean `%s`?", typed, meant);
	meant = nearest_key(&elsewhere, typed);
	if (meant)
		markup_error(markup, key->line, err, "unknown key `%s`; did you mean `%s`, which belongs %s?", typed,
			     meant, place);
	else
		markup_error(markup, key->line, err, "unknown key `%s`", typed);
	return hint_all_keys(&here, err);
}
