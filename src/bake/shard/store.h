/*
 * How a finished shard is kept in a store: as a manifest, under a tag of its own, that lists its blobs and its note.
 * The note is a JSON object with the shard's plan and layers. docs/shards.md gives the format. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

#define SHARD_VERSION 1

/* The caller frees it. */
char *shard_tag(const char *build_id, unsigned index);

/* Reads the tag, and fails unless it is absent, which leaves `present` zeroed, or a shard's. */
bool shard_claim(struct store *store, const char *tag, struct document *present, struct error *err);
/*
 * `blobs` are the descriptors of all that the note names. Gives the manifest's digest. ERROR_MISSING means that the
 * store does not serve one of them.
 */
bool shard_put(struct store *store, const char *tag, const json_t *note, const json_t *blobs, struct digest *digest,
	       struct error *err);
/* The note, as a new reference. ERROR_MISSING while the shard has not finished, and once it is cleared. */
json_t *shard_get(struct store *store, const char *tag, struct error *err);
/* Removes the extra file that a layout keeps for the shard. Call it before the tag is cleared. */
void shard_unlink(struct store *store, const char *tag);
