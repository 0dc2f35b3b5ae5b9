#include "result.h"

#include "databake/base/cancel.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "reuse/history.h"

static json_t *json_of_reference(const struct target *target, const char *tag, const struct digest *pinned)
{
	AUTO_FREE char *text = reference_format(&target->reference, tag, pinned);

	return json_of_name(text);
}

static json_t *json_of_digest(const struct digest *digest)
{
	return digest ? json_string(digest_format(digest).text) : json_null();
}

const struct target *result_leading_target(const struct bake *bake)
{
	for (size_t i = 0; i < bake->targets.count; i++)
		if (!bake->targets.items[i].reference.layout)
			return &bake->targets.items[i];
	return &bake->targets.items[0];
}

static json_t *all_tags(const struct bake *bake)
{
	json_t *tags = json_array();

	for (size_t i = 0; i < bake->targets.count; i++) {
		const struct target *target = &bake->targets.items[i];

		for (size_t j = 0; j < target->tags.count; j++)
			json_array_append_new(tags, json_of_reference(target, target->tags.items[j], NULL));
	}
	return tags;
}

json_t *result_of_image(const struct bake *bake, const struct outcome *outcome)
{
	const struct target *target = result_leading_target(bake);
	const char *tag = target->tags.items[0];
	AUTO_FREE char *sibling = string_format("%s%s", tag, outcome->sibling_suffix ? outcome->sibling_suffix : "");

	return json_pack("{s:o, s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:b}", "reference",
			 json_of_reference(target, tag, outcome->digest), "digest", json_of_digest(outcome->digest),
			 "tags", all_tags(bake), "files", (json_int_t)bake->files, "bytes", (json_int_t)bake->bytes,
			 "layers", (json_int_t)outcome->layers, "reused_layers", (json_int_t)outcome->reused_layers,
			 "fetched_bytes", (json_int_t)bake->report->fetched_bytes, "uploaded_bytes",
			 (json_int_t)outcome->uploaded_bytes, "native_reference",
			 outcome->sibling ? json_of_reference(target, sibling, outcome->sibling) : json_null(),
			 "previous_digest", json_of_digest(outcome->previous), "changed",
			 !outcome->previous || !digest_equal(outcome->previous, outcome->digest));
}

json_t *result_deliver(struct bake *bake, double start, struct error *err)
{
	uint64_t file_size = 0, stored = bake->report->uploaded_bytes;
	AUTO_FREE char *into = NULL;
	json_t *result;

	history_explain(bake->history, bake);
	report_phase(bake->report, "publishing", 0);
	if (bake->file && !file_output_finish(bake, &file_size, err))
		return NULL;
	result = bake->stores_layers
			 ? publish_image(bake, err)
			 : json_pack("{s:I, s:I, s:I}", "files", (json_int_t)bake->files, "bytes",
				     (json_int_t)bake->bytes, "fetched_bytes", (json_int_t)bake->report->fetched_bytes);
	if (!result)
		return NULL;
	if (bake->file)
		json_object_update_new(result, json_pack("{s:o, s:I}", "file", json_of_name(bake->options->file),
							 "file_bytes", (json_int_t)file_size));
	into = bake->stores_layers
		       ? string_format("%zu layer%s", bake->image.layers.count, text_plural(bake->image.layers.count))
		       : string_copy("one file");
	report_notice(bake->report, "baked %s file%s (%s) into %s and stored %s in %.1f s",
		      text_of_count(bake->files).text, text_plural(bake->files), text_of_size(bake->bytes).text, into,
		      text_of_size(stored + file_size).text, clock_seconds() - start);
	compression_estimate_advise(bake->estimate, bake->report);
	return result;
}
