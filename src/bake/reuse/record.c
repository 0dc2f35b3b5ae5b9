#include "record.h"

#include <string.h>

#include "databake/base/json_name.h"
#include "recorded_layer.h"

#define BUILD_TYPE "urn:databake:build:v1"
/* SLSA wants a vendor's own fields named in this way. */
#define PLAN "databake_plan"

static bool share_filters(const struct inputs *inputs)
{
	for (size_t i = 1; i < inputs->count; i++)
		if (!json_equal(inputs->items[i].filters, inputs->items[0].filters))
			return false;
	return inputs->count > 0;
}

/* Filters that all sources have, as flags give them, are shown once. */
static json_t *describe_parameters(const struct inputs *inputs, const struct format *format)
{
	json_t *parameters = json_pack("{s:s}", "format", format->variant);

	if (share_filters(inputs))
		json_object_update_missing(parameters, inputs->items[0].filters);
	return parameters;
}

static json_t *describe_sources(const struct inputs *inputs)
{
	json_t *sources = json_array();
	bool are_shared = share_filters(inputs);

	for (size_t i = 0; i < inputs->count; i++) {
		const struct source_pin *pin = &inputs->items[i].pin;
		json_t *source = json_pack("{s:o}", "uri", json_of_name(pin->uri));
		AUTO_JSON json_t *annotations = are_shared ? json_object() : json_deep_copy(inputs->items[i].filters);

		if (pin->revision)
			json_object_set_new(annotations, "revision", json_of_name(pin->revision));
		if (json_object_size(annotations))
			json_object_set(source, "annotations", annotations);
		json_array_append_new(sources, source);
	}
	return sources;
}

json_t *record_predicate(const struct new_image *image, const struct inputs *inputs, const struct format *format)
{
	json_t *layers = json_array();

	for (size_t i = 0; i < image->stack.layers.count; i++) {
		struct recorded_layer layer = recorded_layer_of(image->stack.layers.items[i]);

		json_array_append_new(layers, recorded_layer_to_json(&layer));
	}
	return json_pack("{s:{s:s, s:o, s:{s:I, s:o}, s:o}, s:{s:{s:s, s:{s:s}}}}", "buildDefinition", "buildType",
			 BUILD_TYPE, "externalParameters", describe_parameters(inputs, format), "internalParameters",
			 "layerSize", (json_int_t)image->listed_layer_size, "layers", layers, "resolvedDependencies",
			 describe_sources(inputs), "runDetails", "builder", "id", "urn:databake", "version", "databake",
			 DATABAKE_VERSION);
}

void record_set_assembly(json_t *predicate, const char *build_id, const char *plan_digest)
{
	json_object_set_new(json_object_get(predicate, "runDetails"), "metadata",
			    json_pack("{s:s, s:s}", "invocationId", build_id, PLAN, plan_digest));
}

static const json_t *definition_of(const json_t *statement)
{
	return json_object_get(json_object_get(statement, "predicate"), "buildDefinition");
}

bool record_check_type(const json_t *statement, struct error *err)
{
	const char *type = json_string_value(json_object_get(definition_of(statement), "buildType"));

	return (type && strcmp(type, BUILD_TYPE) == 0) ||
	       error_set(err, "its build record is of the type %s, and this databake reads " BUILD_TYPE,
			 type ? type : "(none)");
}

static const json_t *parameter(const json_t *statement, const char *group, const char *key)
{
	struct error ignored;

	if (!record_check_type(statement, &ignored))
		return NULL;
	return json_object_get(json_object_get(definition_of(statement), group), key);
}

const json_t *record_layers(const json_t *statement)
{
	return parameter(statement, "internalParameters", "layers");
}

uint64_t record_layer_size(const json_t *statement)
{
	return (uint64_t)json_integer_value(parameter(statement, "internalParameters", "layerSize"));
}

const char *record_variant(const json_t *statement)
{
	return json_string_value(parameter(statement, "externalParameters", "format"));
}

static const json_t *sources_of(const json_t *statement)
{
	return json_object_get(definition_of(statement), "resolvedDependencies");
}

/* Returns a new reference. */
static json_t *filters_of(const json_t *statement, size_t source)
{
	json_t *filters = json_object();

	json_object_update(filters, json_object_get(definition_of(statement), "externalParameters"));
	json_object_update(filters, json_object_get(json_array_get(sources_of(statement), source), "annotations"));
	json_object_del(filters, "format");
	json_object_del(filters, "revision");
	return filters;
}

/* A list stays the same filter as its lines change. Returns a new reference. */
static json_t *without_lines(const json_t *filters)
{
	static const char *const lists[] = { "includeFrom", "excludeFrom" };
	json_t *copy = json_deep_copy(filters);

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		json_object_del(json_object_get(copy, lists[i]), "patterns");
		json_object_del(json_object_get(copy, lists[i]), "digest");
	}
	return copy;
}

bool record_has_sources(const json_t *statement, const struct inputs *inputs)
{
	if (json_array_size(sources_of(statement)) != inputs->count)
		return false;
	for (size_t i = 0; i < inputs->count; i++) {
		AUTO_JSON json_t *uri = json_of_name(inputs->items[i].pin.uri), *filters = filters_of(statement, i);
		AUTO_JSON json_t *before = without_lines(filters), *now = without_lines(inputs->items[i].filters);

		if (!json_equal(uri, json_object_get(json_array_get(sources_of(statement), i), "uri")) ||
		    !json_equal(before, now))
			return false;
	}
	return true;
}

bool record_has_sampling(const json_t *statement, const struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++) {
		AUTO_JSON json_t *filters = filters_of(statement, i);
		const json_t *before = json_object_get(json_object_get(filters, "sample"), "percent");
		const json_t *now = json_object_get(json_object_get(inputs->items[i].filters, "sample"), "percent");

		if (before != now && !json_equal(before, now))
			return false;
	}
	return true;
}

bool record_has_id(const json_t *statement, const char *build_id)
{
	const json_t *details = json_object_get(json_object_get(statement, "predicate"), "runDetails");
	const char *id = json_string_value(json_object_get(json_object_get(details, "metadata"), "invocationId"));

	return id && strcmp(id, build_id) == 0;
}
