/*
 * A record lies outside the image's digest, and anyone who may push can attach one. So it never holds a bare
 * fingerprint, which could be moved to another layer: it holds a hash of the fingerprint and the layer together.
 */
#pragma once

#include "history.h"

/* The layer is stored, so that all of its digests are known. */
struct digest fingerprint_bind(const struct recorded_layer *layer, const struct digest *fingerprint);
/* The same for the fingerprint of a group of archives. It covers the layer's place in the group too. */
struct digest fingerprint_bind_group(const struct recorded_layer *layer, const struct digest *fingerprint);
