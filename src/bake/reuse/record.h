/* The SLSA predicate of a build: its sources, and the fingerprint of each layer's inputs. */
#pragma once

#include "../bake.h"

/* A new reference. Two builds from the same versions of the same sources give equal ones. */
json_t *record_predicate(const struct bake *bake);

/* Fails for a record of another format, such as a later release may write. */
bool record_check_type(const json_t *statement, struct error *err);
/* These take a whole statement, or NULL, and give NULL or 0 for what it lacks or if it is of another format. */
const json_t *record_layers(const json_t *statement);
uint64_t record_layer_size(const json_t *statement);
const char *record_variant(const json_t *statement);
/* Whether the image was assembled under this id. */
bool record_has_id(const json_t *statement, const char *build_id);
