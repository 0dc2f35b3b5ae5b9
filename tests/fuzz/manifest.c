/* Any bytes as a manifest with its layers' annotations, and as a path index. */
#include "../../oci/backend.h"
#include "databake/layer/layer.h"
#include "databake/layer/path_index.h"

static void read_layers(const json_t *layers)
{
	struct layer_info layer;
	struct error err;

	for (size_t i = 0; i < json_array_size(layers); i++) {
		if (!layer_info_from_json(&layer, json_array_get(layers, i), &err))
			continue;
		layer_may_hold(&layer, "a/b");
		if (layer.check.offset > layer.blob.size)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(document) document = { 0 };
	struct buffer bytes = { 0 };
	struct descriptor descriptor;
	AUTO(ranged) *blob = ranged_of_memory(data, size);
	bool holds[3];
	struct digest subject;
	struct error err;

	path_index_lookup(blob, 0, "a/b", holds, COUNT_OF(holds), &err);
	buffer_add(&bytes, data, size);
	if (!document_parse(&document, NULL, &bytes, &err))
		return 0;
	if (descriptor_from_json(&descriptor, json_object_get(document.json, "subject"), &err))
		json_decref(descriptor_to_json(&descriptor));
	read_layers(json_object_get(document.json, "layers"));
	manifest_subject(document.json, &subject);
	json_decref(referrer_entry(&document));
	return 0;
}
