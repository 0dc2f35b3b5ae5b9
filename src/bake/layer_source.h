/*
 * A source for content that the build holds itself, such as that of an archive's members or of a base image's files. It
 * reads from a layer's spool or, once the layer is stored, from its blob.
 *
 * While there is a spool, a member's `locator` is its offset there. Afterwards its `detail` is its path in the blob.
 * The layer owns these sources. No other thread may read from one while the layer's job runs.
 */
#pragma once

#include "databake/source/source.h"
#include "layer.h"

/* `uri` names the source in messages. */
struct source *layer_source_open(struct layer *layer, const char *uri);
/* The version of the member at this position of a stored layer. */
uint64_t layer_source_version(const struct layer *layer, size_t position);
/* Whether the entry's content comes from this layer. */
bool layer_source_owns(const struct layer *layer, const struct entry *entry);
/* The layer whose blob gives the entry's content, or NULL. */
const struct layer *layer_source_stored_in(const struct entry *entry);
/* Makes the layer's sources read from its blob, which must be in its `home`. */
void layer_source_move_to_store(struct layer *layer, struct scratch *scratch);
/* Whether the content went into --file alone, and so cannot be read again. */
bool layer_source_is_consumed(const struct entry *entry);
/* Call it before these entries are read in this order, so that those in stored layers can share requests. */
void layer_source_plan(const struct entries *files);
