/* Makes an uncompressed layer and sends it as it is made, with no copy in scratch. The layer's job calls it. */
#pragma once

#include "resources.h"
#include "reuse/reuse.h"

/* Gets the layer's blob into its `home`, and sets its digests. */
bool upload_layer(struct layer *layer, struct layer_writer *writer, const struct resources *resources,
		  struct reuse *reuse, struct error *err);
