/* The object that `build --json` and `assemble --json` print for an image. */
#pragma once

#include "targets.h"

/* What the first tag of the leading target came to. */
struct outcome {
	const struct digest *digest;
	const struct digest *previous; /* NULL if the tag is new */
	const struct digest *sibling;  /* with --no-tar, the image's own digest; NULL if it has no filesystem layers */
	const char *sibling_suffix;    /* NULL if there is no sibling tag */
	size_t layers, reused_layers;
	uint64_t files, bytes, fetched_bytes, uploaded_bytes;
};

/* Returns a new reference. */
json_t *result_of_image(const struct targets *targets, const struct outcome *outcome);
