/* An image inherits the labels and annotations of its base images, such as their description and licence. */
#pragma once

#include "inputs.h"

/* Starts zeroed. It owns the `labels` and `annotations` of its options, and borrows the rest. */
struct inherited {
	struct build_options options;
	const struct build_options *given;
	json_t *annotations; /* that those of `given` override */
};

/*
 * Makes a copy of `given` whose labels and annotations come after, and so override, those of the bases. Fails if a
 * base's config cannot be read.
 */
bool inherited_collect(struct inherited *inherited, const struct build_options *given, const struct inputs *inputs,
		       struct error *err);
/* Adds the annotations of a dataset card, which may be NULL, and takes the reference to them. */
void inherited_add_card(struct inherited *inherited, json_t *card);
void inherited_release(struct inherited *inherited);
