/*
 * A stored layer as build records, checkpoints and shards' notes list it: a descriptor whose annotations also hold the
 * fingerprints. The struct is a plain value, and borrows its store. Its fields are those of struct layer.
 */
#pragma once

#include "../layer.h"

struct recorded_layer {
	struct store *store;
	struct layer_info info;
	struct descriptor tar_layer;
	struct digest diff_id;
	bool has_fingerprint;
	struct digest fingerprint;
	struct group_mark group;
};

/* Leaves the fingerprint out if the versions of the layer's files can no longer be trusted. */
struct recorded_layer recorded_layer_of(const struct layer *layer);
/* Copies all but the store into a layer. */
void recorded_layer_restore(const struct recorded_layer *recorded, struct layer *layer);
/* Returns a new reference. */
json_t *recorded_layer_to_json(const struct recorded_layer *layer);
/* False for a descriptor that cannot be understood. */
bool recorded_layer_from_json(struct recorded_layer *layer, struct store *store, const json_t *descriptor);
