/* The object that `build --json` prints. Each function gives a new reference. */
#pragma once

#include "bake.h"

/* What the leading target's first tag came to. */
struct outcome {
	const struct digest *digest;
	const struct digest *previous, *sibling; /* may be NULL */
	const char *sibling_suffix;              /* NULL when the filesystem layers have no tag of their own */
	size_t layers, reused_layers;
	uint64_t uploaded_bytes;
};

/* The one whose name a pod can use: the first registry, if there is one. */
const struct target *result_leading_target(const struct bake *bake);
json_t *result_of_image(const struct bake *bake, const struct outcome *outcome);
/* Once all layers are stored: finishes the file, publishes the image, and sums up. NULL on failure. */
json_t *result_deliver(struct bake *bake, double start, struct error *err);
