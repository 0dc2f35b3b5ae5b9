/*
 * The build record says what an image was built from. It is an in-toto statement with SLSA provenance, stored as a
 * referrer of the image's index.
 */
#pragma once

#include "databake/oci/store.h"

#define MEDIA_IN_TOTO "application/vnd.in-toto+json"

/*
 * The newest statement that databake attached to `subject`, as a new reference; ERROR_MISSING when there is none.
 * Sources are at predicate.buildDefinition.resolvedDependencies, each with `uri` and perhaps annotations.revision.
 */
json_t *provenance_get(struct store *store, const struct digest *subject, struct error *err);
/* Fails as provenance_get() does, but reads no blob. */
bool provenance_exists(struct store *store, const struct digest *subject, struct error *err);
/*
 * Attaches a statement with this predicate to `subject`, which need not be stored yet, unless the newest is the same.
 */
bool provenance_put(struct store *store, const struct descriptor *subject, const json_t *predicate, struct error *err);
