/*
 * These functions fetch and follow an image's indexes, manifests and config. The caller owns the documents that they
 * give. Any thread may call.
 */
#pragma once

#include "databake/image/image.h"

#define INDEX_DEPTH_LIMIT 4
#define MANIFEST_COUNT_LIMIT 1000

/* The descriptors of an index; NULL for a manifest. */
const json_t *manifest_children(const struct document *document);
/* The media type of a manifest's first layer, or "". */
const char *manifest_layer_type(const struct document *manifest);
/* What a tag names. `manifest` stays zeroed if the tag is absent, or what it names is lost or is no manifest. */
bool manifest_get_if_any(struct store *store, const char *tag, struct document *manifest, struct error *err);
/* The manifest that a descriptor names, checked against its digest and size. An absent one is ERROR_MISSING. */
bool manifest_get_child(struct store *store, const json_t *descriptor, struct document *child, struct error *err);
/* The filesystem sibling that an index names. It is only a hint, so *found is false when it is not there. */
bool manifest_get_sibling(struct store *store, const struct document *root, struct document *sibling_root, bool *found,
			  struct error *err);

/* The sibling that an image names, as a new image; *sibling is NULL when it is not there. */
bool image_open_sibling(const struct image *image, struct image **sibling, struct error *err);
/* How many transfers from or to this store are worth running at once. */
unsigned store_workers(const struct store *store);
