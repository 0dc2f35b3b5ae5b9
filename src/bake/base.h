/*
 * A base image is a SOURCE that starts with `image:`. Each of its layers is reused as it is, unless its format differs
 * from the build's or options move or drop one of its files. The input owns what is opened here.
 */
#pragma once

#include "inputs.h"

/* `name` is what follows "image:". Fails for an image that databake did not write. */
bool base_open(struct input *input, const char *name, const struct store_options *store_options, struct error *err);
/* Puts the layers on `image` if no option could touch them, and otherwise adds their files to the input's listing. */
bool base_list(struct input *input, uint16_t rank, const struct settings *settings, struct stack *image,
	       struct scratch *scratch, struct error *err);
/* After that: puts each layer whose files all kept their paths on `image`, and takes those out of the listing. */
void base_keep_untouched(struct input *input, struct stack *image, struct report *report);
/*
 * Layers are cheap to read only from start to end. If path order would jump about in those of the bases, this moves
 * their files to the front of `sorted`, in the order in which they are stored, and sets *reordered.
 */
bool base_order_as_stored(const struct inputs *inputs, struct entries *sorted, bool *reordered, struct error *err);
