/*
 * Builds layers from entries that arrive one at a time, as the members of a stream do. It starts a new layer whenever
 * one is full. Content that cannot be opened again is copied to the layer's spool, a file in scratch.
 *
 * The layers belong to the stack. One thread at a time may use a builder.
 */
#pragma once

#include "../layer_jobs.h"

/* What unpacking borrows from the build. */
struct unpack_context {
	const struct settings *settings;
	const struct resources *resources;
	struct layer_jobs *jobs;
	struct reuse *reuse;
};

/* Starts as { context, stack, first_size }. */
struct layer_builder {
	const struct unpack_context *context;
	struct stack *stack;
	uint64_t first_size;
	struct layer *layer; /* the open layer; NULL between layers */
	uint64_t weight, cost;
	struct source *source; /* of the open layer's latest spooled member */
	struct buffer unwritten;
};

/* Whether the open layer has space for the entry. */
bool layer_builder_fits(const struct layer_builder *builder, const struct entry *entry);
/*
 * Adds the entry, to a new layer if need be. `content` is read to its end, and the copy becomes the entry's source,
 * named `uri`. It is NULL if the entry needs no content or has a source already. An unknown size is filled in.
 */
bool layer_builder_add(struct layer_builder *builder, struct entry *entry, struct reader *content, const char *uri,
		       struct error *err);
/* Resolves the conflicts within the open layer, if there is one, and submits it. The losers are left with no source. */
bool layer_builder_close(struct layer_builder *builder, struct error *err);
void layer_builder_release(struct layer_builder *builder);
