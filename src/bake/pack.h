/*
 * Makes a compressed layer. One pass over the files writes the packed filesystem and its tar layer to scratch, and only
 * blobs that the store lacks are then sent. The layer's job calls it.
 */
#pragma once

#include "resources.h"
#include "reuse/reuse.h"

/* Gets the layer's blobs into its `home`, and sets its digests. */
bool pack_layer(struct layer *layer, struct layer_writer *writer, const struct resources *resources,
		struct reuse *reuse, struct error *err);
