#include "spec.h"

#include <ctype.h>
#include <string.h>

#include "api.h"
#include "databake/base/text.h"

/* The pods pass the `restricted` level unless the spec asks for root. */
#define DEFAULT_USER 65532

/* Kubernetes has its own words for some. Those with no key make no sense in a cluster, or are the controller's to set.
 */
static const struct {
	const char *option, *key;
} special_keys[] = {
	{ "label", "labels" },
	{ "annotation", "annotations" },
	{ "header", "headers" },
	{ "env-from-secret", "envFromSecrets" },
	{ "service-account", "serviceAccountName" },
	{ "push" },
	{ "output" },
	{ "file" },
	{ "profile" },
};

/* NULL for an option that a Dataset cannot set. */
static char *key_of(const struct option *option)
{
	struct buffer key = { 0 };

	for (size_t i = 0; i < COUNT_OF(special_keys); i++)
		if (!strcmp(option->name, special_keys[i].option))
			return string_copy(special_keys[i].key);
	if (option->flag_only)
		return NULL;
	for (const char *c = option->name; *c; c++)
		buffer_add_char(&key, (char)(*c == '-' ? toupper(*++c) : *c));
	return buffer_take(&key);
}

static bool is_mapping(const struct option *option)
{
	return option->value_name && !strcmp(option->value_name, "K=V");
}

static bool set_scalar(const struct option *option, void *target, const char *prefix, const json_t *value,
		       struct error *err)
{
	AUTO_FREE char *dumped = json_is_string(value) ? NULL : memory_checked(json_dumps(value, JSON_ENCODE_ANY));
	AUTO_FREE char *text = string_format("%s%s%s", prefix ? prefix : "", prefix ? "=" : "",
					     dumped ? dumped : json_string_value(value));

	if (!dumped && strlen(json_string_value(value)) != json_string_length(value))
		return error_of_kind(err, ERROR_USAGE, "it holds a NUL character");
	if (option->implied && json_is_boolean(value))
		return json_is_false(value) || option_set(option, target, NULL, err);
	return option_set(option, target, text, err);
}

static bool set_value(const struct option *table, const struct option *option, void *target, json_t *value,
		      struct error *err)
{
	const char *name;
	json_t *item;

	/* `unpack: false` is --no-unpack. */
	if (option->type == OPTION_PRESET && json_is_false(value)) {
		AUTO_FREE char *opposite = string_format("no-%s", option->name);

		return !option_find(table, opposite) || option_set(option_find(table, opposite), target, NULL, err);
	}
	json_object_foreach(value, name, item)
	{
		if (!set_scalar(option, target, name, item, err))
			return false;
	}
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!set_scalar(option, target, NULL, json_array_get(value, i), err))
			return false;
	return json_is_object(value) || json_is_array(value) || set_scalar(option, target, NULL, value, err);
}

static bool read_table(const struct option *table, void *target, const json_t *json, struct error *err)
{
	for (const struct option *option = table; option->name; option++) {
		AUTO_FREE char *key = key_of(option);
		json_t *value = key ? json_object_get(json, key) : NULL;

		if (value && !set_value(table, option, target, value, err))
			return error_wrap(err, "%s", key);
	}
	return true;
}

static bool read_sources(struct build_options *build, const json_t *sources, struct error *err)
{
	for (size_t i = 0; i < json_array_size(sources); i++) {
		const json_t *source = json_array_get(sources, i);

		LIST_PUSH(&build->sources, (struct source_options){ .from = string_copy(text_at(source, "from")) });
		if (!read_table(source_option_table, &build->sources.items[i], source, err))
			return error_wrap(err, "source %zu", i + 1);
	}
	return true;
}

bool spec_read(struct spec *spec, const json_t *json, struct error *err)
{
	const struct option *selector = option_find(k8s_job_option_table, "node-selector");
	json_t *nodes = k8s_field(json, "preload.nodeSelector");
	AUTO_JSON json_t *own = json_copy((json_t *)json);
	struct k8s_job_options preload = { 0 };
	bool ok;

	spec->job =
		(struct k8s_job_options){ .shards = 1, .run_as = json_object_get(json, "runAs") ? 0 : DEFAULT_USER };
	if (!number_at(json, "runAs"))
		json_object_del(own, "runAs");
	spec->schedule = *text_at(json, "schedule") ? text_at(json, "schedule") : NULL;
	spec->preloads = json_object_get(json, "preload") != NULL;
	spec->build.keep_secrets = true;
	ok = !nodes || set_value(k8s_job_option_table, selector, &preload, nodes, err) || error_wrap(err, "preload");
	spec->preload_nodes = preload.node_selector;
	if (!k8s_check_image(text_at(json, "image"), err))
		return error_wrap(err, "image");
	strings_add(&spec->build.tags, text_at(json, "image"));
	return ok && read_table(build_option_table, &spec->build, json, err) &&
	       read_table(k8s_job_option_table, &spec->job, own, err) &&
	       read_sources(&spec->build, json_object_get(json, "sources"), err) &&
	       build_options_check(&spec->build, err);
}

void spec_release(struct spec *spec)
{
	build_options_release(&spec->build);
	options_release(k8s_job_option_table, &spec->job);
	strings_release(&spec->preload_nodes);
}

static json_t *schema_of_value(const struct option *option)
{
	json_t *choices;

	if (is_mapping(option))
		return json_pack("{s:s, s:{s:s}}", "type", "object", "additionalProperties", "type", "string");
	switch (option->type) {
	case OPTION_SWITCH:
	case OPTION_PRESET:
		return json_pack("{s:s}", "type", "boolean");
	case OPTION_LIST:
		return json_pack("{s:s, s:{s:s}}", "type", "array", "items", "type", "string");
	case OPTION_NUMBER:
		/* A schema cannot say "a number or a boolean", but it can leave no room for the rest. */
		if (option->implied)
			return json_pack("{s:b, s:I, s:I, s:i, s:i, s:i}", "x-kubernetes-preserve-unknown-fields", true,
					 "minimum", (json_int_t)option->min, "maximum", (json_int_t)option->max,
					 "maxItems", 0, "maxProperties", 0, "maxLength", 0);
		return json_pack("{s:s, s:I, s:I}", "type", "integer", "minimum", (json_int_t)option->min, "maximum",
				 (json_int_t)option->max);
	case OPTION_CHOICE:
		choices = json_array();
		for (const char *const *choice = option->choices; *choice; choice++)
			json_array_append_new(choices, json_string(*choice));
		return json_pack("{s:s, s:o}", "type", "string", "enum", choices);
	default:
		if (!strcmp(option->value_name, "N") || !strcmp(option->value_name, "PCT"))
			return json_pack("{s:b}", "x-kubernetes-int-or-string", true);
		return json_pack("{s:s}", "type", "string");
	}
}

static json_t *with_table(json_t *properties, const struct option *table)
{
	for (const struct option *option = table; option->name; option++) {
		AUTO_FREE char *key = key_of(option);

		if (!key)
			continue;
		json_t *schema = schema_of_value(option);

		json_object_set_new(schema, "description", json_string(option->help));
		json_object_set_new(properties, key, schema);
	}
	return properties;
}

static json_t *text_schema(const char *description)
{
	return json_pack("{s:s, s:i, s:s}", "type", "string", "minLength", 1, "description", description);
}

json_t *spec_schema(void)
{
	json_t *source =
		json_pack("{s:s, s:[s], s:o}", "type", "object", "required", "from", "properties",
			  with_table(json_pack("{s:o}", "from", text_schema("A remote source, or pvc://CLAIM/PATH")),
				     source_option_table));
	json_t *preload = json_pack("{s:s, s:s, s:{s:o}}", "type", "object", "description",
				    "Fill the node driver's cache on these nodes", "properties", "nodeSelector",
				    schema_of_value(option_find(k8s_job_option_table, "node-selector")));
	json_t *properties = json_pack("{s:o, s:{s:s, s:i, s:o}, s:o, s:o}", "image",
				       text_schema("Where to push it, as HOST/REPO:TAG"), "sources", "type", "array",
				       "minItems", 1, "items", source, "schedule",
				       text_schema("When to rebuild it, as for a CronJob"), "preload", preload);

	with_table(with_table(properties, build_option_table), k8s_job_option_table);
	json_object_update_new(json_object_get(properties, "runAs"),
			       json_pack("{s:i, s:o}", "minimum", 0, "description",
					 json_sprintf("Run as this user and group (default: %d)", DEFAULT_USER)));
	return json_pack("{s:s, s:[ss], s:o}", "type", "object", "required", "image", "sources", "properties",
			 properties);
}
