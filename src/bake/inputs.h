/*
 * The inputs of a build, one for each SOURCE argument and in their order. An input is an open source or a base image,
 * with the listing of its files. An entry's `rank` is the position of its input.
 *
 * The list owns all that its inputs point to but their options, and must outlive every entry that came from them. The
 * main thread opens and lists them. After that, any thread may read them.
 */
#pragma once

#include "databake/image/image.h"
#include "databake/source/listing.h"
#include "stack.h"

struct input {
	const struct source_options *options;
	struct source *source; /* NULL for image: */
	struct listing *listing;
	struct source_pin pin;
	json_t *filters; /* what picks and moves its files, as the build record shows it */
	bool streamed;   /* some of its files come out of streams, so its listing is complete only at the end */

	/* These are for image: only. */
	struct store *base_store;
	struct image *base;
	char *base_uri;
	struct digest_text base_revision;
	struct stack base_stack; /* its layers that only serve as the source of its files */
	bool has_own_format;     /* so those layers could stay as they are */
};

/* Starts zeroed. */
struct inputs {
	struct input *items;
	size_t count;
};

/* Fails if a source cannot be opened. Lists nothing yet. */
bool inputs_open(struct inputs *inputs, const struct build_options *options, const struct source_context *context,
		 const struct store_options *store_options, struct error *err);
/* The first input that can be read only once, or NULL. */
const struct input *inputs_find_pipe(const struct inputs *inputs);
/* Ends an input's listing, once all of its files are known. Fails as listing_finish() does. */
bool input_finish(struct input *input, struct error *err);
void inputs_release(struct inputs *inputs);
