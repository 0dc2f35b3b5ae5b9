/*
 * Reads the streams of one group in order, and turns their members into layers. This is where repeated members and hard
 * links are resolved. Threads may walk different groups at once.
 */
#pragma once

#include "layer_builder.h"
#include "streams.h"

/*
 * Adds the layers to `stack`, and submits them. The first is cut at `first_size`. `fingerprint` is that of the group,
 * or NULL if its streams have no versions. Fails if a stream cannot be read, or has a member that the image cannot
 * hold.
 */
bool walk_streams(const struct stream *streams, size_t count, uint64_t first_size, const struct digest *fingerprint,
		  const struct unpack_context *context, struct stack *stack, struct error *err);
