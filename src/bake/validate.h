/*
 * The checks of the image as a whole: its symlinks, its size against the image that it replaces, and the limits of
 * registries and container runtimes. They run before any tag moves.
 */
#pragma once

#include "new_image.h"
#include "reuse/history.h"

/* Checks the symlinks of the visible tree, counts its files and bytes, and then calls validate_shrinkage(). */
bool validate_tree(struct new_image *image, const struct settings *settings, const struct targets *targets,
		   const struct history *history, struct error *err);
/* Fails if the image has lost more files or bytes than --max-shrink allows, against any tag that it will replace. */
bool validate_shrinkage(const struct new_image *image, const struct settings *settings, const struct targets *targets,
			const struct history *history, struct error *err);
/*
 * Fails if these layers, which bring the image to `total`, are too large or too many for a target. Any thread may call.
 */
bool validate_layers(struct layer *const *layers, size_t count, size_t total, const struct settings *settings,
		     struct error *err);
/* Before any layer is queued: fails if the layers so far already make the manifest too large. */
bool validate_manifest_size(struct new_image *image, const struct settings *settings, struct error *err);
/* Warns if there are more layers than common runtimes can mount. */
void validate_layer_count(const struct new_image *image, const struct settings *settings);
