/*
 * A dataset card is a README.md at the top of a dataset that starts with YAML front matter, as on the Hugging Face Hub.
 * It gives the image its standard OCI annotations for title, description and licence.
 */
#pragma once

#include "new_image.h"

/*
 * Sets image->card if the visible tree has a card. One that cannot be read or parsed is a warning, because the data is
 * whole without it. Fails only when the build is cancelled.
 */
bool card_read(struct new_image *image, struct report *report, struct error *err);
/* The annotations that a README's bytes give, as a new object, which may be empty. NULL if its front matter is invalid. */
json_t *card_parse(const struct buffer *content, struct error *err);
/* Adds those of a card, which may be NULL, that `annotations` lacks. */
void card_annotate(const json_t *card, json_t *annotations);
