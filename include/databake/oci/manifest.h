/*
 * A descriptor names a blob by its digest, size and media type. A document is the JSON that holds descriptors, such as
 * a manifest or an index. The caller owns both.
 */
#pragma once

#include <jansson.h>

#include "databake/base/buffer.h"
#include "databake/base/digest.h"

#define MEDIA_INDEX "application/vnd.oci.image.index.v1+json"
#define MEDIA_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define MEDIA_CONFIG "application/vnd.oci.image.config.v1+json"
#define MEDIA_EMPTY "application/vnd.oci.empty.v1+json"
#define MEDIA_TAR "application/vnd.oci.image.layer.v1.tar"
#define MEDIA_EROFS "application/vnd.erofs.layer.v1"
#define MEDIA_SQUASHFS "application/vnd.oci.image.layer.v1.squashfs"

/* What every registry takes. */
#define MANIFEST_SIZE_LIMIT 4000000

/* `AUTO_JSON json_t *value = ...;` drops the reference at the end of its scope. */
#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/* Holds no pointers. */
struct descriptor {
	char media_type[256];
	struct digest digest;
	uint64_t size;
};

struct descriptor descriptor_of(const char *media_type, const void *data, size_t size);
bool descriptor_from_json(struct descriptor *descriptor, const json_t *json, struct error *err);
json_t *descriptor_to_json(const struct descriptor *descriptor); /* a new reference */

/* A manifest, an index or a config: the exact bytes that its digest covers, and their meaning. Starts zeroed. */
struct document {
	struct descriptor descriptor;
	struct buffer bytes;
	json_t *json;
};
/* Takes the reference to `json`. Keys are sorted, so equal values give equal bytes. */
void document_from_json(struct document *document, const char *media_type, json_t *json);
/* Roughly the memory that a JSON text takes once it is parsed, which can be eighty times its size. */
uint64_t document_weight(const struct buffer *bytes);
/*
 * A new reference. Takes its estimated memory off *space, and fails if that is too little. Bad syntax is ERROR_DAMAGED.
 */
json_t *json_parse_within(const struct buffer *bytes, uint64_t *space, struct error *err);
/* Takes the content of `bytes`. A `mediaType` field wins over `media_type`, which may be NULL. */
bool document_parse(struct document *document, const char *media_type, struct buffer *bytes, struct error *err);
void document_release(struct document *document);

/* An annotation of a manifest, index or descriptor; NULL when absent. */
const char *manifest_annotation(const json_t *holder, const char *key);
