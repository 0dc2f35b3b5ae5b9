/* The result of --dry-run: the paths, layers and scratch space that the build would come to. */
#pragma once

#include "new_image.h"

/* For an image whose layers are laid out. Returns a new reference, or NULL if the manifest would be too large. */
json_t *dry_run_result(const struct new_image *image, const struct settings *settings, size_t stream_count,
		       struct error *err);
