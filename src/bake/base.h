/*
 * A base image is a SOURCE that starts with `image:`. Its layers are reused as they are, unless their format differs
 * from the build's or options move or filter their files. The input owns what is opened here.
 */
#pragma once

#include "inputs.h"

/* `name` is what follows "image:". Fails for an image that databake did not write. */
bool base_open(struct input *input, const char *name, const struct store_options *store_options, struct error *err);
/* Puts the layers on `image` if they can be reused, and otherwise adds their files to the input's listing. */
bool base_list(struct input *input, uint16_t rank, const struct settings *settings, struct stack *image,
	       struct scratch *scratch, struct error *err);
