/*
 * Reads and writes the manifests under checkpoint-* tags. These are checkpoints and finished shards, and they keep the
 * blobs that they list from the registry's garbage collector. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* Marks a checkpoint. The first release listed in it the layers whose upload was about to close. */
#define ANNOTATION_PENDING "io.databake.pending"
#define ANNOTATION_SHARD "io.databake.shard"

struct removals {
	struct removal *items;
	size_t count, capacity;
};

/* The prefix and the name or, if that is too long or `hashed`, the name's SHA-256. The caller frees it. */
char *checkpoint_tag(const char *name, bool hashed);

/*
 * Reads such a tag. `manifest` stays zeroed if it is absent, and *is_ours is false if it names anything but a manifest
 * that databake wrote for it.
 */
bool checkpoint_get(struct store *store, const char *tag, struct document *manifest, bool *is_ours, struct error *err);
/* Whether it is what checkpoint_clear() leaves where nothing can be deleted. */
bool checkpoint_is_empty(const struct document *manifest);

/* Stores the one blob that such a manifest needs besides its layers. checkpoint_put() does so too. */
bool checkpoint_put_config(struct store *store, struct error *err);
/* Writes one over `present`, which is ours or zeroed, and gives its digest. ERROR_MISSING: a layer is not stored. */
bool checkpoint_put(struct store *store, const char *tag, const struct document *present, const json_t *layers,
		    const json_t *annotations, struct digest *digest, struct error *err);
/* Removes such manifests with their tags. Where the store refuses that, it empties the tags. */
void checkpoint_clear(struct store *store, struct removals *removals);
