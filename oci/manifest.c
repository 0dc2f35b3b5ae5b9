#include "databake/oci/manifest.h"

#include <stdio.h>
#include <string.h>

/* Several times that of a manifest with as many layers as registries take. */
#define WEIGHT_LIMIT (128 * MiB)
#define CONTAINER_WEIGHT 192
#define VALUE_WEIGHT 64

/* A media type goes into a header as it is. */
static bool is_media_type(const char *text)
{
	size_t length = 0;

	while (text[length] >= ' ' && text[length] < 0x7f)
		length++;
	return length > 0 && length < sizeof(((struct descriptor *)0)->media_type) && !text[length];
}

struct descriptor descriptor_of(const char *media_type, const void *data, size_t size)
{
	struct descriptor descriptor = { .digest = digest_of(data, size), .size = size };

	snprintf(descriptor.media_type, sizeof(descriptor.media_type), "%s", media_type);
	return descriptor;
}

bool descriptor_from_json(struct descriptor *descriptor, const json_t *json, struct error *err)
{
	const char *media_type = json_string_value(json_object_get(json, "mediaType"));
	const char *digest = json_string_value(json_object_get(json, "digest"));
	const json_t *size = json_object_get(json, "size");

	*descriptor = (struct descriptor){ 0 };
	if (!digest)
		return error_of_kind(err, ERROR_DAMAGED, "a descriptor has no digest");
	if (!digest_parse(&descriptor->digest, digest))
		return error_of_kind(err, ERROR_DAMAGED, "the digest \"%.140s\" is not a SHA-256 digest", digest);
	if (!json_is_integer(size) || json_integer_value(size) < 0)
		return error_of_kind(err, ERROR_DAMAGED, "the descriptor of %s has no valid size", digest);
	if (!media_type || !is_media_type(media_type))
		return error_of_kind(err, ERROR_DAMAGED, "the descriptor of %s has no valid media type", digest);
	descriptor->size = (uint64_t)json_integer_value(size);
	snprintf(descriptor->media_type, sizeof(descriptor->media_type), "%s", media_type);
	return true;
}

json_t *descriptor_to_json(const struct descriptor *descriptor)
{
	return json_pack("{s:s, s:s, s:I}", "mediaType", descriptor->media_type, "digest",
			 digest_format(&descriptor->digest).text, "size", (json_int_t)descriptor->size);
}

void document_from_json(struct document *document, const char *media_type, json_t *json)
{
	AUTO_FREE char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);

	/* Only a lack of memory, or a NULL from a caller's mistake, gets here. */
	if (!text)
		abort();
	*document = (struct document){ .json = json };
	buffer_add_string(&document->bytes, text);
	document->descriptor = descriptor_of(media_type, text, document->bytes.size);
}

/* The field is optional in OCI 1.0, and a file server knows no better than text/plain. */
static const char *media_type_of(const json_t *json, const char *told)
{
	const char *own = json_string_value(json_object_get(json, "mediaType"));

	if (own)
		return own;
	if (told && strstr(told, "/vnd."))
		return told;
	if (json_object_get(json, "manifests"))
		return MEDIA_INDEX;
	if (json_object_get(json, "layers"))
		return MEDIA_MANIFEST;
	return told ? told : "application/json";
}

uint64_t document_weight(const struct buffer *bytes)
{
	uint64_t weight = 2 * (uint64_t)bytes->size;

	for (size_t i = 0; i < bytes->size; i++) {
		if (bytes->data[i] == '{' || bytes->data[i] == '[')
			weight += CONTAINER_WEIGHT;
		else if (bytes->data[i] == ',' || bytes->data[i] == ':')
			weight += VALUE_WEIGHT;
	}
	return weight;
}

json_t *json_parse_within(const struct buffer *bytes, uint64_t *space, struct error *err)
{
	uint64_t weight = document_weight(bytes);
	json_error_t problem;

	if (weight > *space) {
		error_set(err, "its JSON holds too many values");
		return NULL;
	}
	json_t *json = json_loadb(buffer_text(bytes), bytes->size, 0, &problem);

	*space -= weight;
	if (!json)
		error_of_kind(err, ERROR_DAMAGED, "not valid JSON: %s", problem.text);
	return json;
}

bool document_parse(struct document *document, const char *media_type, struct buffer *bytes, struct error *err)
{
	*document = (struct document){ .bytes = *bytes };
	*bytes = (struct buffer){ 0 };
	document->json = json_parse_within(&document->bytes, &(uint64_t){ WEIGHT_LIMIT }, err);
	media_type = media_type_of(document->json, media_type);
	if (json_is_object(document->json) && is_media_type(media_type)) {
		document->descriptor = descriptor_of(media_type, document->bytes.data, document->bytes.size);
		return true;
	}
	if (document->json)
		error_of_kind(err, ERROR_DAMAGED, "not a JSON object with a valid media type");
	document_release(document);
	return false;
}

void document_release(struct document *document)
{
	buffer_release(&document->bytes);
	json_decref(document->json);
	*document = (struct document){ 0 };
}

const char *manifest_annotation(const json_t *holder, const char *key)
{
	return json_string_value(json_object_get(json_object_get(holder, "annotations"), key));
}
