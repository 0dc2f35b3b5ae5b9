/*
 * A dataset card is a README.md at the top of a dataset that starts with YAML front matter, as on the Hugging Face Hub.
 * It gives the image its standard OCI annotations for title, description and licence.
 */
#pragma once

#include <jansson.h>

#include "databake/base/buffer.h"
#include "databake/base/report.h"
#include "databake/tree/tree.h"

/*
 * The annotations of the card among the listed files, as a new object, or NULL. A card that cannot be read or parsed is
 * a warning, because the data is whole without it.
 */
json_t *card_read(const struct entries *sorted, struct report *report);
/* The annotations that a README's bytes give, as a new object, which may be empty. NULL if its front matter is invalid.
 */
json_t *card_parse(const struct buffer *content, struct error *err);
