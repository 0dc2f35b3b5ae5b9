/*
 * A fingerprint is a hash of all that decides a layer's bytes: the format, and the path, size and version of each
 * member. It can be computed without reading a file.
 *
 * A build record lies outside the image's digest, and anyone who may push can attach one. A bare fingerprint in it
 * could be moved to another layer. So a record holds the fingerprint bound to its layer, which is a hash of the two
 * together.
 */
#pragma once

#include "recorded_layer.h"

/* False if some file has no version that can be trusted. */
bool fingerprint_of_layer(const struct layer *layer, const struct format *format, struct digest *fingerprint);
/* The layer must be stored, so that all of its digests are known. */
struct digest fingerprint_bind(const struct recorded_layer *layer, const struct digest *fingerprint);
/* The same for the fingerprint of a group of streams. It also covers the layer's position in the group. */
struct digest fingerprint_bind_group(const struct recorded_layer *layer, const struct digest *fingerprint);
