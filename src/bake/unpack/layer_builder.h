/* The layer that a stream is filling. It is cut by size, and content that cannot be opened again goes to scratch. */
#pragma once

#include "../bake.h"

/* Starts as { bake, stack, first_size }. */
struct layer_builder {
	struct bake *bake;
	struct stack *stack;
	uint64_t first_size;
	struct layer *layer; /* NULL between layers */
	uint64_t weight, cost;
	struct source *source; /* of the layer's spooled members that came from `uri` */
	struct buffer unwritten;
};

/* Whether the open layer has room for the entry. */
bool layer_builder_fits(const struct layer_builder *builder, const struct entry *entry);
/*
 * Adds the entry, to a new layer if need be. `content` is read to its end and becomes the entry's source, named `uri`;
 * it is NULL when the entry needs none or has one. An unknown size is filled in.
 */
bool layer_builder_add(struct layer_builder *builder, struct entry *entry, struct reader *content, const char *uri,
		       struct error *err);
/* Settles the members of the open layer, if there is one, and submits it. Members that lose are left with no source. */
bool layer_builder_close(struct layer_builder *builder, struct error *err);
void layer_builder_release(struct layer_builder *builder);
