/*
 * The last step of a build, which writes the manifests and the build record, and moves the tags. Everything is stored
 * in every target, and read back, before the first tag moves. Only the main thread may call.
 */
#pragma once

#include "reuse/reuse.h"

/*
 * `predicate` is that of the build record. Returns the object that `build --json` prints, as a new reference, or NULL.
 * ERROR_MISSING then means that a store no longer serves a layer that it had accepted.
 */
json_t *publish_image(const struct new_image *image, const struct settings *settings, const struct targets *targets,
		      struct reuse *reuse, json_t *predicate, struct error *err);
