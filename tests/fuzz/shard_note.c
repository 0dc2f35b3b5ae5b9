/* Any JSON as a shard's note and as a build record, and any text as --shard. */
#include "../../src/bake/reuse/record.h"
#include "../../src/bake/reuse/recorded_layer.h"
#include "../../src/bake/shard/file_samples.h"
#include "../../src/bake/shard/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_plan(const json_t *note)
{
	const json_t *plan = json_object_get(note, "plan"), *sources = json_object_get(note, "sources");
	const struct build_environment environment = { 0 };
	SCOPED(build_options) options = { 0 };
	struct settings settings = { &options, &environment };
	SCOPED(inputs) inputs = { 0 };
	struct new_image image = { 0 };
	SCOPED(buffer) how = { 0 };
	struct error err;

	plan_apply(plan, sources, &options, &settings, &inputs, &image, &err);
	plan_explain(plan, json_object_get(note, "other"), sources, &how);
}

static void read_layer(const json_t *descriptor)
{
	struct recorded_layer layer;

	if (recorded_layer_from_json(&layer, NULL, descriptor))
		json_decref(recorded_layer_to_json(&layer));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = string_copy_n((const char *)data, size);
	AUTO_JSON json_t *note = json_loads(text, 0, NULL);
	const json_t *samples[] = { json_object_get(note, "stamps"), json_object_get(note, "other") };
	unsigned index, count;
	struct error err;

	if (shard_parse(text, &index, &count, &err) && index >= count)
		abort();
	read_plan(note);
	file_samples_check(samples, COUNT_OF(samples), NULL, &err);
	read_layer(json_object_get(
		json_array_get(json_object_get(json_array_get(json_object_get(note, "parts"), 0), "layers"), 0),
		"descriptor"));
	read_layer(json_array_get(record_layers(note), 0));
	record_has_id(note, "job");
	return 0;
}
