#include "recorded_layer.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/source/source.h"

#define FINGERPRINT "io.databake.inputs"
#define MEDIA_TYPE "io.databake.media-type"
#define DIFF_ID "io.databake.diff-id"
#define TAR_LAYER_DIGEST "io.databake.twin.digest"
#define TAR_LAYER_SIZE "io.databake.twin.size"
#define GROUP "io.databake.group"
#define GROUP_POSITION "io.databake.group.position"
#define GROUP_COUNT "io.databake.group.count"
#define GROUP_MATCHED "io.databake.group.matched"

struct recorded_layer recorded_layer_of(const struct layer *layer)
{
	bool has_fingerprint = layer->has_fingerprint && source_versions_hold(&layer->members);

	return (struct recorded_layer){ layer->home,     layer->info,        layer->tar_layer, layer->diff_id,
					has_fingerprint, layer->fingerprint, layer->group };
}

void recorded_layer_restore(const struct recorded_layer *recorded, struct layer *layer)
{
	layer->info = recorded->info;
	layer->tar_layer = recorded->tar_layer;
	layer->diff_id = recorded->diff_id;
	layer->has_fingerprint = recorded->has_fingerprint;
	layer->fingerprint = recorded->fingerprint;
	layer->group = recorded->group;
}

static void annotate_digest(json_t *annotations, const char *key, const struct digest *digest)
{
	json_object_set_new(annotations, key, json_string(digest_format(digest).text));
}

/* Some registries accept only tar layers in a checkpoint, so the true media type goes into an annotation. */
json_t *recorded_layer_to_json(const struct recorded_layer *layer)
{
	json_t *descriptor = layer_info_to_json(&layer->info, MEDIA_TAR);
	json_t *annotations = json_object_get(descriptor, "annotations");

	json_object_set_new(annotations, MEDIA_TYPE, json_string(layer->info.blob.media_type));
	if (layer->has_fingerprint)
		annotate_digest(annotations, FINGERPRINT, &layer->fingerprint);
	if (!digest_equal(&layer->diff_id, &layer->info.blob.digest))
		annotate_digest(annotations, DIFF_ID, &layer->diff_id);
	if (layer->tar_layer.size) {
		annotate_digest(annotations, TAR_LAYER_DIGEST, &layer->tar_layer.digest);
		annotate_number(annotations, TAR_LAYER_SIZE, layer->tar_layer.size);
	}
	if (layer->group.count) {
		annotate_digest(annotations, GROUP, &layer->group.fingerprint);
		annotate_number(annotations, GROUP_POSITION, layer->group.position);
		annotate_number(annotations, GROUP_COUNT, layer->group.count);
		if (!digest_equal(&layer->group.matched, &(struct digest){ 0 }))
			annotate_digest(annotations, GROUP_MATCHED, &layer->group.matched);
	}
	return descriptor;
}

static uint64_t number_or_zero(const json_t *descriptor, const char *key, uint64_t limit)
{
	const char *text = manifest_annotation(descriptor, key);
	uint64_t value;

	return text && text_to_u64(text, &value) && value <= limit ? value : 0;
}

bool recorded_layer_from_json(struct recorded_layer *layer, struct store *store, const json_t *descriptor)
{
	const char *type = manifest_annotation(descriptor, MEDIA_TYPE);
	struct error ignored;

	*layer = (struct recorded_layer){ store };
	if (!layer_info_from_json(&layer->info, descriptor, &ignored) || !layer->info.ours)
		return false;
	if (type && strlen(type) < sizeof(layer->info.blob.media_type))
		memcpy(layer->info.blob.media_type, type, strlen(type) + 1);
	layer->has_fingerprint = digest_parse(&layer->fingerprint, manifest_annotation(descriptor, FINGERPRINT));
	if (!digest_parse(&layer->diff_id, manifest_annotation(descriptor, DIFF_ID)))
		layer->diff_id = layer->info.blob.digest;
	if (digest_parse(&layer->tar_layer.digest, manifest_annotation(descriptor, TAR_LAYER_DIGEST)))
		layer->tar_layer.size = number_or_zero(descriptor, TAR_LAYER_SIZE, INT64_MAX);
	if (digest_parse(&layer->group.fingerprint, manifest_annotation(descriptor, GROUP))) {
		layer->group.position = (unsigned)number_or_zero(descriptor, GROUP_POSITION, UINT16_MAX);
		layer->group.count = (unsigned)number_or_zero(descriptor, GROUP_COUNT, UINT16_MAX);
		digest_parse(&layer->group.matched, manifest_annotation(descriptor, GROUP_MATCHED));
	}
	return true;
}
