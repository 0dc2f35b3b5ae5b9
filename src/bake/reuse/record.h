/*
 * The build record is a SLSA provenance statement that is attached to an image. It names the sources, and gives the
 * fingerprint of each layer, which is how the next build finds what it can reuse.
 */
#pragma once

#include "../inputs.h"
#include "../new_image.h"

/* Returns a new reference. Two builds from the same versions of the same sources give equal predicates. */
json_t *record_predicate(const struct new_image *image, const struct inputs *inputs, const struct format *format);
/* Adds what a sharded build was assembled from: its --build-id, and the digest of its plan. */
void record_set_assembly(json_t *predicate, const char *build_id, const char *plan_digest);

/* Fails for a record of another type, such as a later release may write. */
bool record_check_type(const json_t *statement, struct error *err);
/* These take a whole statement, or NULL. They give NULL or 0 for what it lacks, or if it is of another type. */
const json_t *record_layers(const json_t *statement);
uint64_t record_layer_size(const json_t *statement);
const char *record_variant(const json_t *statement);
/* Whether it names the same sources as these, with the same filters. */
bool record_has_sources(const json_t *statement, const struct inputs *inputs);
/* Whether it has the same --sample as these, or neither has one. */
bool record_has_sampling(const json_t *statement, const struct inputs *inputs);
/* Whether the image was assembled under this id. */
bool record_has_id(const json_t *statement, const char *build_id);
