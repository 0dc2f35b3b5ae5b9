#include "inherit.h"

#include <string.h>

#include "databake/base/text.h"

#define STANDARD "org.opencontainers.image."

/* These describe one image, and would be false of another. */
static bool is_inherited(const char *key)
{
	static const char *const own[] = { "created", "version", "revision", "ref.name", "base.name", "base.digest" };
	const char *name = text_after(key, STANDARD);

	for (size_t i = 0; name && i < COUNT_OF(own); i++)
		if (strcmp(name, own[i]) == 0)
			return false;
	return *key && !strchr(key, '=') && !text_after(key, "io.databake.");
}

/* The data of each base stays under its own licence, so SPDX's AND joins them. Of other keys, the last base's wins. */
static json_t *merge_value(const char *key, const char *before, const char *value)
{
	if (!before || strcmp(key, STANDARD "licenses") != 0 || strcmp(before, value) == 0)
		return json_string(value);
	return json_sprintf(strstr(before, " OR ") || strstr(value, " OR ") ? "(%s) AND (%s)" : "%s AND %s", before,
			    value);
}

static void merge(json_t *into, json_t *from)
{
	const char *key;
	json_t *value;

	json_object_foreach(from, key, value)
	{
		const char *before = json_string_value(json_object_get(into, key));

		if (json_is_string(value) && is_inherited(key))
			json_object_set_new(into, key, merge_value(key, before, json_string_value(value)));
	}
}

static struct strings pairs_of(json_t *inherited, const struct strings *given)
{
	struct strings pairs = { 0 };
	const char *key;
	json_t *value;

	json_object_foreach(inherited, key, value)
		LIST_PUSH(&pairs, string_format("%s=%s", key, json_string_value(value)));
	for (size_t i = 0; i < given->count; i++)
		strings_add(&pairs, given->items[i]);
	return pairs;
}

bool inherited_collect(struct inherited *inherited, const struct build_options *given, const struct inputs *inputs,
		       struct error *err)
{
	AUTO_JSON json_t *labels = json_object();
	json_t *annotations = inherited->annotations = json_object();

	for (size_t i = 0; i < inputs->count; i++) {
		const struct image *base = inputs->items[i].base;

		if (!base)
			continue;
		AUTO_JSON json_t *config = manifest_get_config(base->store, &base->manifest, err);

		if (!config)
			return error_wrap(err, "source %s", inputs->items[i].base_uri);
		merge(labels, json_object_get(json_object_get(config, "config"), "Labels"));
		merge(annotations, json_object_get(base->manifest.json, "annotations"));
	}
	inherited->given = given;
	inherited->options = *given;
	inherited->options.labels = pairs_of(labels, &given->labels);
	inherited->options.annotations = pairs_of(annotations, &given->annotations);
	return true;
}

void inherited_add_card(struct inherited *inherited, json_t *card)
{
	merge(inherited->annotations, card);
	json_decref(card);
	strings_release(&inherited->options.annotations);
	inherited->options.annotations = pairs_of(inherited->annotations, &inherited->given->annotations);
}

void inherited_release(struct inherited *inherited)
{
	json_decref(inherited->annotations);
	strings_release(&inherited->options.labels);
	strings_release(&inherited->options.annotations);
}
