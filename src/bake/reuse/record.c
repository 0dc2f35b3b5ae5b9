#include "record.h"

#include <string.h>

#include "databake/base/json_name.h"
#include "recorded_layer.h"

#define BUILD_TYPE "urn:databake:build:v1"
/* SLSA wants a vendor's own fields named in this way. */
#define PLAN "databake_plan"

static json_t *describe_sources(const struct inputs *inputs)
{
	json_t *sources = json_array();

	for (size_t i = 0; i < inputs->count; i++) {
		const struct source_pin *pin = &inputs->items[i].pin;
		json_t *source = json_pack("{s:o}", "uri", json_of_name(pin->uri));

		if (pin->revision)
			json_object_set_new(source, "annotations",
					    json_pack("{s:o}", "revision", json_of_name(pin->revision)));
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
	return json_pack("{s:{s:s, s:{s:s}, s:{s:I, s:o}, s:o}, s:{s:{s:s, s:{s:s}}}}", "buildDefinition", "buildType",
			 BUILD_TYPE, "externalParameters", "format", format->variant, "internalParameters", "layerSize",
			 (json_int_t)image->listed_layer_size, "layers", layers, "resolvedDependencies",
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

bool record_has_id(const json_t *statement, const char *build_id)
{
	const json_t *details = json_object_get(json_object_get(statement, "predicate"), "runDetails");
	const char *id = json_string_value(json_object_get(json_object_get(details, "metadata"), "invocationId"));

	return id && strcmp(id, build_id) == 0;
}
