#include "result.h"

#include "databake/base/json_name.h"

static json_t *json_of_reference(const struct target *target, const char *tag, const struct digest *pinned)
{
	AUTO_FREE char *text = reference_format(&target->reference, tag, pinned);

	return json_of_name(text);
}

static json_t *json_of_digest(const struct digest *digest)
{
	return digest ? json_string(digest_format(digest).text) : json_null();
}

static json_t *all_tags(const struct targets *targets)
{
	json_t *tags = json_array();

	for (size_t i = 0; i < targets->count; i++) {
		const struct target *target = &targets->items[i];

		for (size_t j = 0; j < target->tags.count; j++)
			json_array_append_new(tags, json_of_reference(target, target->tags.items[j], NULL));
	}
	return tags;
}

json_t *result_of_image(const struct targets *targets, const struct outcome *outcome)
{
	const struct target *target = targets_leading(targets);
	const char *tag = target->tags.items[0];
	AUTO_FREE char *sibling = string_format("%s%s", tag, outcome->sibling_suffix ? outcome->sibling_suffix : "");

	return json_pack("{s:o, s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:b}", "reference",
			 json_of_reference(target, tag, outcome->digest), "digest", json_of_digest(outcome->digest),
			 "tags", all_tags(targets), "files", (json_int_t)outcome->files, "bytes",
			 (json_int_t)outcome->bytes, "layers", (json_int_t)outcome->layers, "reused_layers",
			 (json_int_t)outcome->reused_layers, "fetched_bytes", (json_int_t)outcome->fetched_bytes,
			 "uploaded_bytes", (json_int_t)outcome->uploaded_bytes, "native_reference",
			 outcome->sibling ? json_of_reference(target, sibling, outcome->sibling) : json_null(),
			 "previous_digest", json_of_digest(outcome->previous), "changed",
			 !outcome->previous || !digest_equal(outcome->previous, outcome->digest));
}
